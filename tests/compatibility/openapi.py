"""Finds the changes between two OpenAPI documents that would break a client of the older one."""

_TIGHTER = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), max),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), min),
}


def breaking_changes(old, new):
    """A sentence for each. New routes, optional inputs, response fields and choices are none."""
    return list(_Comparison(old, new).routes())


class _Comparison:
    def __init__(self, old, new):
        self.old, self.new, self.seen = old, new, set()

    def routes(self):
        for path, methods in self.old["paths"].items():
            for method, was in methods.items():
                where = f"{method.upper()} {path}"
                if now := self.new["paths"].get(path, {}).get(method):
                    yield from self.operation(where, was, now)
                else:
                    yield f"{where} is gone"

    def operation(self, where, was, now):
        yield from self.schema(where, _inputs(was), _inputs(now), sent=True)
        for status, response in was["responses"].items():
            if not status.startswith("2"):
                continue
            if status not in now["responses"]:
                yield f"{where} no longer answers {status}"
                continue
            bodies = (_object(_bodies(r), []) for r in (response, now["responses"][status]))
            yield from self.schema(f"{where} {status}", *bodies, sent=False)

    def schema(self, where, was, now, *, sent):
        """What a client has `sent` must still be taken; what it receives must still be there."""
        if "$ref" in was:
            if (pair := (was["$ref"], now.get("$ref"), sent)) in self.seen:
                return
            self.seen.add(pair)
        before, after = _variants(self.old, was), _variants(self.new, now)
        if None in (after if sent else before):
            return  # any value was, or is, allowed
        for kind in (before.keys() - after.keys()) if sent else (after.keys() - before.keys()):
            yield f"{where} {'no longer takes' if sent else 'may now be'} {kind or 'anything'}"
        for kind in before.keys() & after.keys():
            yield from self.values(where, before[kind], after[kind], sent)
            yield from self.parts(where, before[kind], after[kind], sent)

    def values(self, where, was, now, sent):
        if (choices := _choices(now)) and not set(_choices(was) or [object()]) <= set(choices):
            yield f"{where} is now only one of {choices}"
        # The old choices bounded the length of what was sent.
        if sent and (old := _choices(was)) and all(isinstance(choice, str) for choice in old):
            was = {"minLength": min(map(len, old)), "maxLength": max(map(len, old))} | was
        for key, tighter in _TIGHTER.items() if sent else ():
            if key in now and (key not in was or tighter(was[key], now[key]) != was[key]):
                yield f"{where} now has the {key} {now[key]}"

    def parts(self, where, was, now, sent):
        fields = now.get("properties", {})
        for name, schema in was.get("properties", {}).items():
            if name in fields:
                yield from self.schema(f"{where} {name}", schema, fields[name], sent=sent)
            else:
                yield f"{where} {name} is gone"
        before, after = (set(schema.get("required", [])) for schema in (was, now))
        for name in (after - before) if sent else (before - after) & fields.keys():
            yield f"{where} {name} is now {'required' if sent else 'optional'}"
        for key in ("items", "additionalProperties"):
            if isinstance(was.get(key), dict) and isinstance(now.get(key), dict):
                yield from self.schema(where, was[key], now[key], sent=sent)


def _object(properties, required):
    return {"type": "object", "properties": properties, "required": required}


def _bodies(holder):
    return {media: body.get("schema", {}) for media, body in holder.get("content", {}).items()}


def _inputs(operation):
    """The parameters and the body as the fields of one object."""
    parameters, body = operation.get("parameters", []), operation.get("requestBody", {})
    fields = {p["name"]: p["schema"] for p in parameters} | _bodies(body)
    required = [p["name"] for p in parameters if p.get("required")]
    return _object(fields, required + (list(_bodies(body)) if body.get("required") else []))


def _variants(document, schema):
    """The schema for each JSON type that a value may have. The type None means any."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _variants(document, document["components"]["schemas"][name])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return {k: v for option in options for k, v in _variants(document, option).items()}
    return {schema.get("type"): schema}


def _choices(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")
