"""ELAN's .eaf files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from motionbeam.annotations.events.logs import Log, choose_tiers, require_few_enough, tier_label
from motionbeam.inputs import files
from motionbeam.inputs.names import xml_text
from motionbeam.schemas.errors import UsageError

MAX_BYTES = 128 << 20
OUR_TYPE = "motionbeam events"  # the tiers that we write hold events, however many they are


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: Any) -> None:
        raise ValueError("a DOCTYPE, and so any entity, is not allowed")


def read_elan(uri: str, wanted_tiers: Sequence[str]) -> Log:
    content = files.read_bytes(uri, MAX_BYTES)
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it holds <{root.tag}>")
        return _read(uri, root, wanted_tiers)
    except UsageError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UsageError(f"{uri} is not an ELAN file, or is damaged ({error})") from None


def _read(uri: str, root: ElementTree.Element, wanted: Sequence[str]) -> Log:
    media = [
        one for one in root.iter("MEDIA_DESCRIPTOR") if "audio" not in one.get("MIME_TYPE", "")
    ][:1]  # any other is a second camera
    urls = [one.get(name, "") for one in media for name in ("MEDIA_URL", "RELATIVE_MEDIA_URL")]
    names = [re.sub("^file:/*", "/", url) for url in urls if url]
    log = Log(uri, list(dict.fromkeys([*names, *map(unquote, names)])), has_subjects=True)
    origin = sum(float(one.get("TIME_ORIGIN", 0)) for one in media)
    slots = {one.get("TIME_SLOT_ID"): one.get("TIME_VALUE") for one in root.iter("TIME_SLOT")}
    by_id = {one.get("ANNOTATION_ID"): one for one in root.iterfind("TIER/ANNOTATION/*")}
    require_few_enough(uri, len(by_id))
    tiers = {one.attrib["TIER_ID"]: one for one in root.iter("TIER")}
    ours = [name for name, tier in tiers.items() if tier.get("LINGUISTIC_TYPE_REF") == OUR_TYPE]
    log.tiers = [name for name in tiers if name not in ours]
    filled = [name for name in log.tiers if len(tiers[name])]
    if ours and filled and not wanted:  # someone has added a tier, which may be one of notes
        choose_tiers(uri, list(tiers), [*ours, *filled], wanted)
    for name in ours + choose_tiers(uri, list(tiers), filled, wanted):
        for annotation in tiers[name].iterfind("ANNOTATION/*"):
            value, timed = (annotation.findtext("ANNOTATION_VALUE") or "").strip(), annotation
            for _ in tiers:  # an annotation of a dependent tier has its parent's times
                if not (parent := timed.get("ANNOTATION_REF")):
                    break
                timed = by_id[parent]
            ends = [slots[timed.attrib[f"TIME_SLOT_REF{end}"]] for end in "12"]
            if None in ends:
                raise UsageError(f"{uri}: '{value}' in tier {name} has no time; align it in ELAN")
            start, end = ((float(time or 0) + origin) / 1000 for time in ends)
            if not 0 <= start <= end < float("inf"):
                raise ValueError(f"'{value}' runs from {start:g} to {end:g} s")
            label = value if value and name in ours else tier_label(name, value)
            log.add(label, start, end, tiers[name].get("PARTICIPANT") or None)
    return log


def elan_document(uri: str, events: Sequence[Mapping[str, Any]], date: str) -> bytes:
    """From a recording's rows of `events`. Each region, and each overlap, takes another tier."""
    root = ElementTree.Element(
        "ANNOTATION_DOCUMENT",
        {
            "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
            "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
        },
        AUTHOR="motionbeam",
        DATE=date,
        FORMAT="3.0",
        VERSION="3.0",
    )
    add = ElementTree.SubElement
    header = add(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    url = xml_text(uri if files.is_url(uri) else f"file://{uri}")
    add(header, "MEDIA_DESCRIPTOR", MEDIA_URL=url, MIME_TYPE="video/*")
    add(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(events))
    order, lanes = add(root, "TIME_ORDER"), defaultdict[str, list[list[int]]](list)
    events = sorted(events, key=lambda row: row["start_seconds"])
    ends = ("start_seconds", "end_seconds")
    slots = sorted(
        (row[name], n, end) for n, row in enumerate(events) for end, name in enumerate(ends)
    )
    for seconds, number, end in slots:
        slot = {
            "TIME_SLOT_ID": f"ts{2 * number + end + 1}",
            "TIME_VALUE": str(round(1000 * seconds)),
        }
        add(order, "TIME_SLOT", slot)
    for number, row in enumerate(events):
        own = lanes[row["region"] or ""]
        free = [lane for lane in own if events[lane[-1]]["end_seconds"] <= row["start_seconds"]]
        if free:
            free[0].append(number)
        else:
            own.append([number])
    for region, own in sorted(lanes.items()) or [("", [[]])]:
        for count, lane in enumerate(own, 1):
            name = xml_text(f"{region or 'events'}{f' ({count})' * (count > 1)}")
            tier = add(root, "TIER", LINGUISTIC_TYPE_REF=OUR_TYPE, TIER_ID=name)
            tier.attrib |= {"PARTICIPANT": region} if region else {}
            for number in lane:
                refs = {f"TIME_SLOT_REF{end}": f"ts{2 * number + end}" for end in (1, 2)}
                annotation = add(
                    add(tier, "ANNOTATION"),
                    "ALIGNABLE_ANNOTATION",
                    {"ANNOTATION_ID": f"a{number + 1}", **refs},
                )
                add(annotation, "ANNOTATION_VALUE").text = xml_text(events[number]["label"])
    add(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=OUR_TYPE, TIME_ALIGNABLE="true")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True) + b"\n"
