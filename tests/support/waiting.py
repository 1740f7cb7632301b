"""Waiting for a state that announces itself with no event."""

import asyncio
import inspect


async def eventually(condition, timeout_s=30):
    """Poll `condition`, a plain or async function, and return its first true value."""
    async with asyncio.timeout(timeout_s):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)
