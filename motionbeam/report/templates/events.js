// Long recordings: strips of events on an axis in seconds, and tables of bouts.

// [start, end, class, score] events, in order of time. Those that overlap take further lanes.
function eventStrip(title, events, [first, last], classes) {
  const height = 16, at = (seconds) => (1000 * (seconds - first)) / (last - first);
  const ends = [], outlines = new Map(), lanes = [];
  for (const [start, end, index] of events) {
    let lane = ends.findIndex((one) => one <= start);
    if (lane < 0) lane = ends.length;
    ends[lane] = end;
    lanes.push(lane);
    const width = Math.max(0.7, at(end) - at(start)).toFixed(2);
    const box = `M${at(start).toFixed(2)} ${lane * height}h${width}v${height - 1}h-${width}z`;
    outlines.set(index, (outlines.get(index) ?? "") + box);
  }
  const tall = Math.max(1, ends.length) * height;
  const svg = make(
    "svg",
    { viewBox: `0 0 1000 ${tall}`, preserveAspectRatio: "none", style: `height: ${tall}px`, role: "img", "aria-label": title },
    [...outlines].map(([index, d]) => make("path", { d, style: `fill: ${classColour(index)}` })),
  );
  withTip(svg, (pointer) => {
    const box = svg.getBoundingClientRect(), x = (1000 * (pointer.clientX - box.left)) / box.width;
    const lane = Math.floor((pointer.clientY - box.top) / height);
    const own = events.find(([start, end], n) => lanes[n] === lane && at(start) - 1 <= x && x <= at(end) + 1);
    if (!own) return "";
    const [start, end, index, score] = own;
    return `${classes[index]}, ${start}–${end} s${score === null ? "" : `, score ${score}`}`;
  });
  return [make("span", { class: "muted" }, title), svg];
}

function recordingStrips({ name, span, truth, found, isCut }, classes) {
  const [first, last] = span, steps = ticks(last - first), start = Math.ceil(first / steps[1]) * steps[1];
  const marks = steps.map((one) => +(start + one).toPrecision(9)).filter((one) => one <= last);
  const axis = marks.map((one) =>
    make("span", { style: `left: ${(100 * (one - first)) / (last - first)}%` }, `${grouped(one)} s`));
  return make(
    "div",
    { class: "strips" },
    make("b", {}, name, isCut ? " (its longest events only)" : ""),
    truth ? eventStrip("True", truth, span, classes) : [],
    eventStrip("Found", found, span, classes),
    make("div", { class: "axis" }, axis),
  );
}

function showEvents({ statistics, tables, recordings }, classes) {
  const keyed = (index) => [make("span", { class: "key", style: `background: ${classColour(index)}` }), classes[index]];
  byId("event-keys").append(...classes.map((_, index) => make("span", {}, keyed(index))));
  const strips = { title: "Recording", value: (row) => row.name, show: (row) => recordingStrips(row, classes) };
  pagedTable(byId("event-strips"), [strips], recordings);
  for (const [kind, rows] of Object.entries(tables)) {
    const hasTruth = rows.some((row) => row[3] !== null);
    const number = (value, at) => (value === null ? "–" : at ? value.toFixed(1) : grouped(value));
    const columns = [
      kind !== "class" && { title: kind === "group" ? "Group" : "Recording", value: (row) => row[0] },
      { title: "Class", value: (row) => classes[row[1]], show: (row) => keyed(row[1]) },
      ...statistics.map((title, at) => ({
        title,
        style: "number",
        value: (row) => row[2 + 2 * at],
        show: (row) => [
          number(row[2 + 2 * at], at),
          hasTruth ? make("span", { class: "muted true" }, number(row[3 + 2 * at], at)) : "",
        ],
      })),
    ];
    pagedTable(byId(`bouts-by-${kind}`), columns.filter(Boolean), rows);
  }
}
