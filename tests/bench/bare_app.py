"""The least that FastAPI on uvicorn can be: `bare_app.py PORT`."""

import asyncio
import sys

import uvicorn
from fastapi import FastAPI

app = FastAPI()
gate = asyncio.Event()


@app.get("/ready")
async def ready():
    return {"ready": True}


@app.get("/hold")
async def hold():
    await gate.wait()
    return {"ready": True}


@app.get("/release")
async def release():
    gate.set()


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", access_log=False)
