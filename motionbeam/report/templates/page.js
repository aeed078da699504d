// Fills the page's sections from the data of report/charts.py.

const data = JSON.parse(byId("data").textContent);
const className = (index) => data.classes[index] ?? "(no label)";
const numbers = (title, value) => ({ title, value, show: (row) => grouped(value(row)), style: "number" });

// Returns a function that filters the table. A row is a position in the columns.
function showVideos(videos) {
  const text = (title, name) => videos[name] && { title, value: (row) => videos[name][row] ?? "" };
  const spans = (name, row) => videos[name]?.[row] ?? [];
  const verdict = ([index, isWrong], at) =>
    [at ? ", " : "", make("span", { class: isWrong ? "wrong" : "" }, className(index))];
  const columns = [
    text("Video", "id"),
    !videos.truth && text("Label", "label"),
    text("Role", "role"),
    videos.predicted && {
      title: "Predicted",
      value: (row) => videos.predicted[row].map(([index]) => className(index)).join(", "),
      show: (row) => [...new Map(videos.predicted[row]).entries()].flatMap(verdict),
    },
    videos.confidence && {
      ...numbers("Confidence", (row) => videos.confidence[row]),
      show: (row) => videos.confidence[row] === null ? "" : percentBar(videos.confidence[row]),
    },
    text("Runner-up", "runnerUp"),
    videos.lead && { ...numbers("Lead", (row) => videos.lead[row]), show: (row) => videos.lead[row]?.toFixed(2) },
    numbers("Frames", (row) => videos.frames[row]),
    videos.trajectories && numbers("Trajectories", (row) => videos.trajectories[row]),
    videos.count && !videos.predicted && numbers("Tubes", (row) => videos.count[row]),
    text("Note", "note"),
    (videos.found || videos.truth) && {
      title: "Timeline",
      style: "timeline",
      value: (row) => [...spans("found", row), ...spans("truth", row)].map(([index]) => className(index)).join(" "),
      show: (row) =>
        timeline(spans("truth", row), spans("found", row), videos.first?.[row] ?? 0, videos.frames[row], data.classes),
    },
  ];
  const filters = [
    videos.cells && { title: "Mistakes", keep: (row) => videos.predicted[row].some(([, isWrong]) => isWrong) },
    videos.truth && {
      title: "With a missed tube",
      keep: (row) => spans("found", row).filter((span) => span[4]).length < videos.truth[row].length,
    },
    videos.note && { title: "With a note", keep: (row) => videos.note[row] },
  ];
  const rows = videos.id.map((_, row) => row);
  return pagedTable(byId("video-table"), columns.filter(Boolean), rows, { filters: filters.filter(Boolean) });
}

function showClasses({ columns: [count, ...percentages], rows }, pickCurve) {
  const columns = [
    {
      title: "Class",
      value: ([index]) => className(index),
      show: ([index]) => [make("span", { class: "key", style: `background: ${classColour(index)}` }), className(index)],
    },
    numbers(count, (row) => row[1]),
    ...percentages.map((title, at) => ({
      ...numbers(title, (row) => row[2 + at]),
      show: (row) => percentBar(row[2 + at]),
    })),
  ];
  const pick = pickCurve && (([index]) => pickCurve(index));
  pagedTable(byId("class-table"), columns, rows, { pick, point: pick });
}

function showConfusion(cells, filterVideos) {
  function pick([truth, given]) {
    const keep = (row) => data.videos.cells?.[row].some(([a, b]) => a === truth && b === given);
    filterVideos({ title: `${className(truth)} → ${className(given)}`, keep });
    byId("videos").scrollIntoView();
  }
  themedChart(byId("matrix"), (host) => confusionMatrix(host, cells, data.classes, pick));
  const wrong = cells.filter(([truth, given]) => truth !== given).sort((a, b) => b[2] - a[2]);
  const columns = [
    { title: "True class", value: (cell) => className(cell[0]) },
    { title: "Taken for", value: (cell) => className(cell[1]) },
    numbers("Times", (cell) => cell[2]),
  ];
  if (wrong.length) pagedTable(byId("confused"), columns, wrong, { pick });
  else byId("confused").append("No video was given a wrong label.");
}

const filterVideos = showVideos(data.videos);
const pickCurve = data.curves.length ? precisionRecall(byId("curves"), data.curves, data.classes) : null;
if (data.events) showEvents(data.events, data.classes);
if (data.perClass) showClasses(data.perClass, pickCurve);
if (data.confusion.length) showConfusion(data.confusion, filterVideos);
if (data.losses?.length) lossChart(byId("losses"), data.losses);
if (data.transitions) {
  themedChart(byId("transitions"), (host) => data.transitions.forEach((level) => transitionMatrix(host, level)));
}
if (data.errors.length) {
  const columns = ["Video", "Stage", "Cause"].map((title, at) => ({ title, value: (row) => row[at] }));
  pagedTable(byId("error-table"), columns, data.errors);
}

// Clips play while they are in view. A browser may refuse, which leaves them their controls.
if (!matchMedia("(prefers-reduced-motion)").matches) {
  const watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) target.play().catch(() => {});
      else target.pause();
    }
  });
  document.querySelectorAll("video").forEach((clip) => watcher.observe(clip));
}
