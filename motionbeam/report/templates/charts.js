// Line charts in SVG, and matrices on a canvas, whose cells would be too many for the DOM.

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// Steps of the golden angle keep neighbouring classes apart.
const classColour = (index, alpha = 1) => `hsl(${(215 + 137.5 * index) % 360} 68% 50% / ${alpha})`;

// A canvas keeps the colours that it was drawn in, so it is drawn again when they change.
function themedChart(host, draw) {
  const redraw = () => (host.replaceChildren(), draw(host));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  whenPrinting(redraw);
  redraw();
}

function ticks(top) {
  const power = 10 ** Math.floor(Math.log10(top / 6));
  const step = power * [1, 2, 5, 10].find((factor) => top / (power * factor) <= 6);
  const count = Math.floor(top / step + 1e-9) + 1;
  return Array.from({ length: count }, (_, index) => +(index * step).toPrecision(6));
}

// Axes from 0. `path` turns [x, y] points into an SVG path's outline.
function axes(width, height, x, y) {
  const left = 52, right = width - 18, top = 10, bottom = height - 42;
  const across = (value) => +(left + ((right - left) * value) / x.top).toFixed(1);
  const up = (value) => +(bottom - ((bottom - top) * value) / y.top).toFixed(1);
  const path = (points) => `M${points.map(([a, b]) => `${across(a)} ${up(b)}`).join("L")}`;
  const text = (words, x, y, anchor, more) =>
    make("text", { x, y, "text-anchor": anchor, ...more }, words);
  const rules = [
    ...ticks(x.top).map((value) => path([[value, 0], [value, y.top]])),
    ...ticks(y.top).map((value) => path([[0, value], [x.top, value]])),
  ];
  const svg = make(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.title} by ${x.title}` },
    make("path", { class: "grid", d: rules.join("") }),
    ticks(x.top).map((value) => text(grouped(value), across(value), bottom + 17, "middle")),
    ticks(y.top).map((value) => text(`${value}`, left - 7, up(value) + 4, "end")),
    text(x.title, (left + right) / 2, height - 4, "middle"),
    text(y.title, -(top + bottom) / 2, 12, "middle", { transform: "rotate(-90)" }),
  );
  const line = (d, colour, thickness) =>
    svg.appendChild(make("path", { d, style: `stroke: ${colour}; stroke-width: ${thickness}` }));
  const xAt = (event) => {
    const box = svg.getBoundingClientRect();
    return ((((event.clientX - box.left) * width) / box.width - left) / (right - left)) * x.top;
  };
  return { svg, path, line, xAt };
}

// Sets of precision-recall curves. Returns a function that picks out a class.
function precisionRecall(host, sets, classes) {
  let set = sets[Math.floor(sets.length / 2)], picked = null;
  function show() {
    const percent = (title) => ({ title: `${title} (%)`, top: 100 });
    const chart = axes(426, 360, percent("Recall"), percent("Precision"));
    const outline = (curve) =>
      chart.path(curve.map((precision, at) => [(100 * at) / (curve.length - 1), precision]));
    const mean = (value) => set.curves.reduce((sum, own) => sum + value(own), 0) / set.curves.length;
    const own = set.curves.find(([index]) => index === picked);
    if (set.curves.length > 12 || own) {
      chart.line(set.curves.map(([, , curve]) => outline(curve)).join(""), "#8892a040", 1);
    } else {
      for (const [index, , curve] of set.curves) chart.line(outline(curve), classColour(index, 0.8), 1.4);
    }
    chart.line(outline(set.curves[0][2].map((_, at) => mean((one) => one[2][at]))), "var(--text)", 2.5);
    if (own) chart.line(outline(own[2]), classColour(picked), 3);
    const key = (colour, words) =>
      make("span", {}, make("span", { class: "key", style: `background: ${colour}` }), words);
    const choice = (one) =>
      make("button", { "aria-pressed": one === set, onclick: () => ((set = one), show()) }, one.name);
    host.replaceChildren(
      make("div", { class: "controls" }, sets.length > 1 ? sets.map(choice) : []),
      chart.svg,
      make(
        "div",
        { class: "controls", style: "gap: 0 16px; margin: 6px 0 0" },
        key("var(--text)", `Mean, mAP ${mean((one) => one[1]).toFixed(1)}`),
        own ? key(classColour(picked), `${classes[picked]}, AP ${own[1].toFixed(1)}`) : [],
      ),
    );
  }
  show();
  return (index) => ((picked = index), show());
}

// [step, loss] points.
function lossChart(host, losses) {
  const highest = losses.reduce((most, [, loss]) => Math.max(most, loss), 1e-3);
  const steps = { title: "Step", top: losses.at(-1)[0] };
  const chart = axes(1160, 280, steps, { title: "Loss", top: 1.05 * highest });
  chart.line(chart.path(losses), "var(--accent)", 2);
  host.append(
    withTip(chart.svg, (event) => {
      const x = chart.xAt(event), [step, loss] = losses.find(([own]) => own >= x) ?? losses.at(-1);
      return `Step ${grouped(step)}: ${loss}`;
    }),
  );
}

function canvas(width, height) {
  const scale = Math.max(2, devicePixelRatio);
  const size = { width: width * scale, height: height * scale };
  const element = make("canvas", { ...size, style: `width: ${width}px` });
  const context = element.getContext("2d");
  context.scale(scale, scale);
  return [element, context];
}

// [true, predicted, count] cells. A prediction past the last class means that there was none.
function confusionMatrix(host, cells, classes, pick) {
  const hasNone = cells.some(([, given]) => given === classes.length);
  const names = hasNone ? [...classes, "(no label)"] : classes;
  const side = Math.min(Math.max(46, 320 / names.length), 1000 / names.length), isNamed = side >= 7;
  const letters = Math.min(12, side - 1), font = `${letters}px system-ui, sans-serif`;
  const short = (name) => (name.length > 24 ? `${name.slice(0, 23)}…` : name);
  const [, ruler] = canvas(1, 1);
  ruler.font = font;
  const margin = isNamed ? 10 + Math.max(...names.map((one) => ruler.measureText(short(one)).width)) : 0;
  const [element, pen] = canvas(
    Math.ceil(margin + side * names.length),
    Math.ceil(margin + side * classes.length),
  );
  const totals = classes.map(() => 0), counts = new Map();
  for (const [truth, given, count] of cells) {
    totals[truth] += count;
    counts.set(`${truth} ${given}`, count);
  }
  Object.assign(pen, { font, textBaseline: "middle", textAlign: "center", fillStyle: themed("page") });
  pen.fillRect(margin, 0, side * names.length, side * classes.length);
  const gap = side > 14 ? 1 : 0;
  for (const [truth, given, count] of cells) {
    const share = count / totals[truth], x = margin + given * side, y = truth * side;
    pen.globalAlpha = 0.08 + 0.92 * Math.sqrt(share); // so that rare mistakes still show
    pen.fillStyle = themed(truth === given ? "accent" : "wrong");
    pen.fillRect(x + gap, y + gap, side - 2 * gap, side - 2 * gap);
    pen.globalAlpha = 1;
    pen.fillStyle = themed(share > 0.45 ? "panel" : "text");
    if (side >= 22) pen.fillText(count, x + side / 2, y + side / 2, side - 3);
  }
  Object.assign(pen, { textAlign: "right", fillStyle: themed("text") });
  if (isNamed) {
    classes.forEach((name, row) => pen.fillText(short(name), margin - 6, (row + 0.5) * side));
    pen.rotate(-Math.PI / 2);
    const bottom = side * classes.length + 6;
    names.forEach((name, at) => pen.fillText(short(name), -bottom, margin + (at + 0.5) * side));
  }
  const cellAt = (event) => {
    const zoom = parseFloat(element.style.width) / element.clientWidth; // a narrow window shrinks it
    const truth = Math.floor((zoom * event.offsetY) / side);
    const given = Math.floor((zoom * event.offsetX - margin) / side);
    return [truth, given, counts.get(`${truth} ${given}`)];
  };
  withTip(element, (event) => {
    const [truth, given, count] = cellAt(event);
    element.style.cursor = count ? "pointer" : "";
    return count ? `${names[truth]} → ${names[given]}: ${count} of ${totals[truth]}` : "";
  });
  element.onclick = (event) => cellAt(event)[2] && pick(cellAt(event));
  host.append(element);
}

// One anchor level's [first cell, second cell, count, isKept] entries.
function transitionMatrix(host, { grid, counts }) {
  const size = 300, side = size / grid ** 2, dot = Math.max(side, 2), totals = new Map();
  const [element, pen] = canvas(size, size);
  for (const [from, , count] of counts) totals.set(from, (totals.get(from) ?? 0) + count);
  let all = 0, moved = 0, anchors = 0;
  const chances = new Map();
  for (const [from, to, count, isKept] of counts) {
    const chance = count / totals.get(from);
    chances.set(`${from} ${to}`, chance);
    all += count;
    moved += from === to ? 0 : count;
    anchors += from !== to && isKept;
    pen.globalAlpha = 0.15 + 0.85 * Math.sqrt(chance);
    pen.fillStyle = themed(from === to ? "accent" : isKept ? "wrong" : "muted");
    pen.fillRect(to * side, from * side, dot, dot);
  }
  withTip(element, (event) => {
    const [from, to] = [event.offsetY, event.offsetX].map((at) =>
      Math.floor((at / element.clientWidth) * grid ** 2),
    );
    const chance = chances.get(`${from} ${to}`);
    return chance ? `Cell ${from} → ${to}: ${chance.toFixed(3)}` : "";
  });
  const summary = all
    ? `${grouped(all)} pairs, ${((100 * moved) / all).toFixed(1)}% moving; moves kept: ${anchors}`
    : "No training box suits this grid best";
  const caption = make("figcaption", {}, make("b", {}, `${grid} × ${grid}`), make("span", { class: "muted" }, summary));
  host.append(make("figure", { class: "panel" }, element, caption));
}

// One video's [class, first, last, score, isHit] spans, packed into lanes, the true ones first.
function timeline(truth, found, first, length, classes) {
  const maxLanes = 5, height = 18, element = make("div", { class: "lanes" });
  let used = 0;
  for (const spans of [truth, found]) {
    const lanes = [], isTrue = spans === truth;
    for (const [index, start, end, score, isHit] of spans) {
      let lane = lanes.findIndex((own) => own.every(([a, b]) => end < a || b < start));
      if (lane < 0 && lanes.length === maxLanes) continue;
      if (lane < 0) lane = lanes.push([]) - 1;
      lanes[lane].push([start, end]);
      const at = (frame) => Math.max(0, Math.min(100, (100 * (frame - first)) / length));
      const fill = isTrue ? "var(--panel)" : classColour(index, 0.1 + 0.45 * (score ?? 0.7));
      const style = `left: ${at(start)}%; width: ${at(end + 1) - at(start)}%; background: ${fill};
        top: ${(used + lane) * height + 1}px; border-color: ${isTrue ? classColour(index) : "transparent"}`;
      const words = `${isTrue ? "truth: " : isHit ? "✓ " : ""}${classes[index]} ${score?.toFixed(2) ?? ""}`;
      element.append(withTip(make("span", { style }, words), () => `${words.trim()}, frames ${start}–${end}`));
    }
    used += lanes.length;
  }
  element.style.height = `${used * height}px`;
  return element;
}
