"""Finds what a later interface breaks of a recorded one."""


def breaks(old, new, path=()):
    """Yields a line for each fact that is gone or changed. Additions pass, unless they are required."""
    place = " > ".join(path)
    if isinstance(old, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{' > '.join((*path, key))}: is gone"
            elif key == "parameters":
                yield from _parameter_breaks(value, new[key], (*path, key))
            else:
                yield from breaks(value, new[key], (*path, key))
    elif isinstance(old, list):
        yield from (f"{place}: has lost {item}" for item in old if item not in new)
        if path[-1] == "order" and [i for i in new if i in old] != [i for i in old if i in new]:
            yield f"{place}: has changed"
    elif old != new:
        yield f"{place}: was {old}, and is {new}"


def _parameter_breaks(old, new, path):
    # A required parameter may become optional, so `required` is judged apart from the other facts.
    facts = {name: {k: v for k, v in found.items() if k != "required"} for name, found in old.items()}
    for name in facts.keys() & new.keys():
        if new[name].get("repeatable") and not facts[name].get("repeatable") and "default" in facts[name]:
            facts[name]["default"] = f"[{facts[name]['default']}]"  # the same, as a list of one
    yield from breaks(facts, new, path)
    for name, found in new.items():
        if found["required"] and not old.get(name, {}).get("required"):
            yield f"{' > '.join((*path, name))}: is now required"
        if name in old and "choices" in found and "choices" not in old[name]:
            yield f"{' > '.join((*path, name))}: is now limited to choices"
