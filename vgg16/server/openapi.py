"""The OpenAPI description of the routes that programs use."""

from typing import Any

from vgg16 import __version__
from vgg16.inference.embedding import POOLS

_TEXT, _INTEGER, _NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
_TEXT_OR_NULL = {"type": ["string", "null"]}
_REFUSALS = {
    "400": "An option or the multipart body is wrong.",
    "408": "The body came too slowly.",
    "413": "The body or the image is too large.",
    "422": "The image can't be used.",
    "503": "The server is full. Try again shortly.",
}


def description_of_api(needs_token: bool) -> dict[str, Any]:
    a_class = {"index": _INTEGER, "id": _TEXT, "label": _TEXT}
    path = _TEXT_OR_NULL | {"description": "The file name of a multipart upload."}
    result = _object(path=path, predictions=_list(_object(**a_class, probability=_NUMBER)), error=_TEXT_OR_NULL)
    result["properties"]["unfamiliar"] = {"type": "boolean", "description": "Only from a trained model."}
    counts = dict.fromkeys(["parameters", "multiply_adds", "activation_bytes", "receptive_field"], _INTEGER)
    model = _object(
        **dict.fromkeys(["version", "architecture", "fingerprint", "activation", "engine", "protocol"], _TEXT),
        size=_list(_INTEGER),
        crop=_TEXT_OR_NULL,
        scales=_list(_INTEGER) | {"type": ["array", "null"]},
        bit_depth={"type": ["integer", "null"]},
        parameters=_INTEGER,
        top_k=_INTEGER,
        groups=_list(_TEXT),
        limits={"type": "object", "additionalProperties": _INTEGER},
        layers=_list(_object(name=_TEXT, kind=_TEXT, shape=_list(_INTEGER), **counts)),
        classes=_list(_object(**a_class)),
    )
    classify = _for_images(
        _operation("classify", "The most likely classes or groups of an image.", result),
        top_k=_INTEGER | {"minimum": 1, "description": "How many to list."},
        groups=_TEXT | {"description": 'Words with commas between, such as dog,cat. Adds "other".'},
    )
    embedding = _object(path=path, embedding=_list(_NUMBER), error=_TEXT_OR_NULL)
    embed = _for_images(
        _operation("embed", "A layer's output for an image.", embedding),
        layer=_TEXT | {"description": "Names from /model, with commas between. By default, the last but one."},
        pool=_TEXT | {"enum": list(POOLS), "default": "none", "description": "Over rows and columns."},
    )
    health = _operation("health", "Whether the server is up.", _object(status=_TEXT, queued=_INTEGER))
    return {
        "openapi": "3.1.0",
        "info": {"title": "vgg16-classify", "version": __version__},
        "paths": {
            "/classify": {"post": classify},
            "/embed": {"post": embed},
            "/health": {"get": health | {"security": []}},
            "/model": {"get": _operation("model", "The model, its layers and classes, and the limits.", model)},
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if needs_token else [],
    }


def _operation(name: str, summary: str, schema: dict[str, Any]) -> dict[str, Any]:
    refused = _refusal("The token is wrong (401), or the Host or Origin header is foreign (403).")
    return {"operationId": name, "summary": summary, "responses": {"200": _reply(summary, schema), "4XX": refused}}


def _for_images(operation: dict[str, Any], **options: dict[str, Any]) -> dict[str, Any]:
    image = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": image, **options}, "required": ["file"]}
    bodies = {"application/octet-stream": {"schema": image}, "multipart/form-data": {"schema": form}}
    return operation | {
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in options.items()],
        "requestBody": {"required": True, "content": bodies},
        "responses": operation["responses"] | {status: _refusal(text) for status, text in _REFUSALS.items()},
    }


def _refusal(text: str) -> dict[str, Any]:
    return _reply(text, _object(error=_TEXT))


def _reply(text: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": text, "content": {"application/json": {"schema": schema}}}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}
