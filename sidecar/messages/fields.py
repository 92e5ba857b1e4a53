"""The types of the fields in a message. Each one bounds or cleans whatever a peer sends."""

from typing import Annotated

from pydantic import AfterValidator, Field

from sidecar.text import plain

Text = Annotated[str, AfterValidator(lambda text: plain(text, 260))]
Token = Annotated[str, Field(pattern=r"^[0-9a-f]{0,32}$")]
Address = Annotated[str, Field(pattern=r"^[0-9a-f:.]{0,45}$")]
Count = Annotated[int, Field(ge=0, le=1 << 20)]
Seconds = Annotated[float, Field(ge=-1e9, le=1e9)]
Timestamp = Annotated[float, Field(ge=0, le=1e11)]  # a wall clock
Port = Annotated[int, Field(ge=0, le=65535)]
ExitCode = Annotated[int, Field(ge=0, le=255)]
Ranks = Annotated[tuple[Count, ...], Field(max_length=32)]
RankBits = Annotated[str, Field(pattern=r"^[0-9a-f]+$", max_length=4096)]  # bit r is rank r
