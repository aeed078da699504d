"""Documents laid out as CVAT's exporter writes them."""

from xml.sax.saxutils import escape, quoteattr


def element(tag, *children, **attributes):
    given = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())
    return f"<{tag}{given}>\n{''.join(children)}</{tag}>\n"


def fields(**values):
    return "".join(f"<{name}>{escape(str(value))}</{name}>\n" for name, value in values.items())


def task(source="clip.mp4", size=30, start=0, step=1, pixels=(64, 48), **more):
    """The contents of <task> or, with no source, of <job>."""
    named = {"name": "Monday's batch", "source": source} if source else {}
    return (
        fields(**{"id": 7, "subset": "default", "size": size} | named | more)
        + fields(start_frame=start, frame_filter=f"step={step}" if step > 1 else "")
        + element("segments", element("segment", fields(id=99, start=0, stop=size - 1)))
        + element("labels", element("label", fields(name="a label")))
        + element("original_size", fields(width=pixels[0], height=pixels[1]))
    )


def box(frame, corners=(10, 20, 30, 40), outside=0, keyframe=1, **more):
    edges = dict(zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True))
    return element("box", frame=frame, outside=outside, keyframe=keyframe, **edges, **more)


def track(*shapes, label="walk", **more):
    """A whole number stands for a box on that frame."""
    shapes = [box(shape) if isinstance(shape, int) else shape for shape in shapes]
    return element("track", *shapes, id=0, label=label, source="manual", **more)


def document(*body, meta=None, kind="task", project=()):
    tasks = element("tasks", *(element("task", one) for one in project))
    inside = element("project", fields(id=1, name="all"), tasks) if project else None
    meta = element("meta", inside or element(kind, meta or task()))
    declaration = '<?xml version="1.0" encoding="utf-8"?>\n'
    return declaration + element("annotations", fields(version=1.1), meta, *body)
