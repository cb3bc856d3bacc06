"""Describes each public surface as a JSON Schema, so that one comparison serves them all."""

import dataclasses
import inspect
import json
import re
import typing
from collections import defaultdict

import typer
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python
from pydantic_settings import BaseSettings

import tigon
from tigon.cli.main import app

PAGES = ("/healthz", "/readyz", "/metrics", "/dashboard", "/docs", "/openapi.json")


def table(properties, required=(), **more):
    return {"type": "object", "properties": properties, "required": sorted(required), **more}


def inlined(schema, root):
    """Replace each `$ref`, since the name of a definition is no promise."""
    if isinstance(schema, list):
        return [inlined(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    target = {}
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "$defs")}
    return (target and inlined(target, root)) | {k: inlined(v, root) for k, v in rest.items()}


def routes(spec):
    """From an OpenAPI spec."""

    def body(message):
        return table({kind: each["schema"] for kind, each in message.get("content", {}).items()})

    def route(operation):
        parameters = {f"{p['in']} {p['name']}": p for p in operation.get("parameters", ())}
        if "requestBody" in operation:
            request = operation["requestBody"]
            parameters["body"] = request | {"schema": body(request)}
        answers = {status: body(each) for status, each in operation["responses"].items()}
        return table(
            {name: each["schema"] for name, each in parameters.items()}
            | {"answers": table(answers, readOnly=True)},
            [name for name, each in parameters.items() if each.get("required")],
            fixed=operation["operationId"],  # generated clients name their methods by it
        )

    paths = inlined(spec["paths"], spec)
    return table(
        {f"{verb} {path}": route(paths[path][verb]) for path in paths for verb in paths[path]}
    )


def pages(client):
    """The spec leaves some of these out."""
    responses = {path: client.get(path) for path in PAGES}
    return table(
        {
            path: {"fixed": [each.status_code, each.headers["content-type"].partition(";")[0]]}
            for path, each in responses.items()
        }
    )


def metrics(client):
    """A series shows only once it has been used, so scrape after the recorded requests."""
    found = {}
    for family in text_string_to_metric_families(client.get("/metrics").text):
        series = defaultdict(lambda: defaultdict(set))
        for sample in family.samples:
            labels = series[sample.name]
            for label, value in sample.labels.items():
                labels[label].add(value)
        for name, labels in series.items():
            values = {label: {"enum": sorted(each)} for label, each in labels.items()}
            found[name] = table(values, fixed=family.type)
    return table(found)


def commands(command=None):
    command = command or typer.main.get_command(app)
    found = {name: commands(each) for name, each in getattr(command, "commands", {}).items()}
    required, position = [], 0
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            position += 1
            names = [f"argument {position}"]
        found |= dict.fromkeys(names, _flag(parameter))
        required += names if parameter.required else []
    return table(found, required)


def _flag(parameter):
    schema = TypeAdapter(parameter.type_descriptor.annotation).json_schema()
    schema = inlined(schema.get("items", schema), schema)
    for end, key in (("min", "minimum"), ("max", "maximum")):
        if (bound := getattr(parameter, end, None)) is not None:
            schema[key] = bound
    if not parameter.required:
        schema["default"] = to_jsonable_python(parameter.default)
    abilities = {
        "repeats": parameter.multiple or parameter.nargs == -1,
        "takes a value": not getattr(parameter, "is_flag", False),
        "stands alone": getattr(parameter, "is_flag", False),
        f"reads {parameter.envvar}": parameter.envvar,
    }
    return schema | {"properties": {name: {} for name, has in abilities.items() if has}}


def _settings_class(base, field):
    """Found by a field, so that the class is free to move and to change its name."""
    classes = [base]
    for each in classes:
        if each.__module__.startswith("tigon") and field in each.model_fields:
            return each
        classes += each.__subclasses__()
    raise LookupError(f"no settings have the field {field}")


def _schema(settings):
    schema = settings.model_json_schema()
    return inlined(schema, schema)


def _without_defaults(schema):
    """A better default for training breaks no program."""
    kept = {key: value for key, value in schema.items() if key != "default"}
    if "properties" in schema:
        kept["properties"] = {k: _without_defaults(v) for k, v in schema["properties"].items()}
    return kept


def settings():
    # No public call gives the settings without training, so this takes the one that `train` uses.
    build_config = inspect.getmodule(tigon.train).build_config
    assert tigon.Recommender and tigon.evaluate  # using them imports their settings
    service = _settings_class(BaseSettings, "model_dir")
    return table(
        {
            "training": _without_defaults(_schema(type(build_config()))),
            "recipes": table({name: {} for name in inspect.getmodule(build_config).RECIPES}),
            "evaluation": _schema(_settings_class(BaseModel, "analysis_targets")),
            "service": _schema(service) | {"fixed": service.model_config["env_prefix"]},
        }
    )


def python_names():
    return table({name: _name(getattr(tigon, name)) for name in tigon.__all__})


def _name(value):
    if isinstance(value, type):
        members = {name: _name(getattr(value, name)) for name in _own_names(value)}
        return table(members, fixed="error" if issubclass(value, Exception) else "class")
    return signature(value) if callable(value) else {"fixed": "attribute"}


def _own_names(kind):
    return [name for name in dir(kind) if name[0] != "_" and not hasattr(Exception, name)]


def signature(function):
    found, required = {}, []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            found[each.kind.description] = {}
            continue
        ways = {
            f"at position {position}": each.kind != each.KEYWORD_ONLY,
            "by name": each.kind != each.POSITIONAL_ONLY,
        }
        found[each.name] = table({way: {} for way, works in ways.items() if works})
        if each.default is each.empty:
            required.append(each.name)
        else:
            found[each.name]["default"] = repr(each.default)
    return table(found, required)


def results():
    """The attributes of what the documented calls return, at any depth."""
    calls = tigon.train, tigon.evaluate, tigon.Recommender.recommend, tigon.Recommender.similar
    return table(
        {f.__name__: table(_attributes(typing.get_type_hints(f)["return"])) for f in calls}
    )


def _attributes(hint):
    if not dataclasses.is_dataclass(hint):
        return {k: v for each in typing.get_args(hint) for k, v in _attributes(each).items()}
    fields = {name: table(_attributes(each)) for name, each in typing.get_type_hints(hint).items()}
    others = [name for name in _own_names(hint) if name not in fields]
    return fields | {name: _name(getattr(hint, name)) for name in others}


def documented(checkout):
    """The words that a checkout's manual sets as code: in all of it, and in its Python pages."""

    def words(*paths):
        text = "\n".join(path.read_text("utf-8") for path in paths)
        code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
        return sorted({*re.findall(r"\w+", code), *re.findall(r"--[\w-]+", code)})

    readme, docs = checkout / "README.md", checkout / "docs"
    return {"all": words(readme, *docs.glob("*.md")), "python": words(readme, docs / "python.md")}


def described(surface):
    """Return a surface as it reads from a file."""
    return json.loads(json.dumps(surface()))


IN_PROCESS = {each.__name__: each for each in (commands, settings, python_names, results)}
