"""A small HTTP service over a bundle. It needs fastapi and uvicorn.

BUNDLE=runs/bundle uvicorn examples.service:app
curl localhost:8000/entities --json '{"texts": ["Mira Oduya flew to Lisbon."]}'
"""

import asyncio
import os
from typing import Annotated

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from hf_neurocrf import NeuroCRFError
from hf_neurocrf.errors import DivergedError
from hf_neurocrf.runtime import load

# Together these bound the memory. Each character may be a word, and tagging needs room for all the words of a text.
MAX_BYTES, MAX_TEXTS, MAX_CHARACTERS = 1_000_000, 1000, 50_000
admitted, tagging = asyncio.Semaphore(64), asyncio.Semaphore(2)  # requests that are held, and tagged, at once

tagger = load(os.environ["BUNDLE"])
tagger("Loading the kernels now spares the first request.")
app = FastAPI()


class Texts(BaseModel):
    texts: list[Annotated[str, Field(max_length=MAX_CHARACTERS)]] = Field(max_length=MAX_TEXTS)


@app.post("/entities")
async def entities(request: Request) -> JSONResponse:
    """Return a list of entities for each text."""
    if admitted.locked():
        raise HTTPException(503, "too many requests are waiting: try again soon")
    async with admitted:
        body = bytearray()
        async for chunk in request.stream():  # counted as it comes, since a request need not state its length
            body += chunk
            if len(body) > MAX_BYTES:
                raise HTTPException(413, f"a request may have up to {MAX_BYTES:,} bytes")
        async with tagging:
            return await run_in_threadpool(answer, body)


def answer(body: bytearray) -> JSONResponse:
    try:
        return JSONResponse({"entities": tagger(Texts.model_validate_json(body).texts)})
    except ValidationError as error:
        raise HTTPException(422, error.errors(include_url=False, include_input=False, include_context=False)) from None
    except DivergedError:  # the model's fault, and not the request's
        raise
    except NeuroCRFError as error:
        raise HTTPException(422, str(error)) from None
