"""Finding things in Kubernetes manifests."""


def one(manifests, kind, name=None):
    [found] = [m for m in manifests if m["kind"] == kind and name in (None, m["metadata"]["name"])]
    return found


def container_of(workload):
    [container] = workload["template"]["spec"]["containers"]
    return container


def environment_of(container, settings):
    """Without its secrets. `settings` is the one ConfigMap."""
    maps = [source["configMapRef"]["name"] for source in container["envFrom"] if "configMapRef" in source]
    assert maps == [settings["metadata"]["name"]]
    return settings["data"] | {
        each["name"]: each["value"] for each in container.get("env", ()) if "value" in each
    }
