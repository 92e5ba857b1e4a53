"""`python dask_workers.py SCHEDULER_FILE N`: N real workers, in one process to keep tests light."""

import asyncio
import sys

from distributed import Worker


async def main(scheduler_file, count):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1}
    workers = [await Worker(scheduler_file=scheduler_file, **options) for _ in range(count)]
    await workers[0].finished()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
