"use strict";
// Elements and paged tables. Names and labels only ever become text nodes.

function make(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "path", "text"].includes(tag);
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat());
  return element;
}

const byId = (id) => document.getElementById(id);
const grouped = (number) => (number === null ? "" : number.toLocaleString("en"));

// On paper the colours are the light ones, and tables have all their rows, up to a limit.
const MAX_PRINTED_ROWS = 2000;
const isPrinting = () => document.documentElement.classList.contains("printing");
const printEvents = ["beforeprint", "afterprint"];
const whenPrinting = (update) => printEvents.forEach((name) => addEventListener(name, update));
whenPrinting(({ type }) => document.documentElement.classList.toggle("printing", type === "beforeprint"));

// Show text(event) beside the pointer, unless it is empty.
function withTip(element, text) {
  const tip = byId("tip");
  element.addEventListener("mousemove", (event) => {
    tip.textContent = text(event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  element.addEventListener("mouseleave", () => (tip.hidden = true));
  return element;
}

function percentBar(percent) {
  return [
    make("span", { class: "bar" }, make("span", { style: `width: ${percent}%` })),
    make("span", { class: "value" }, percent.toFixed(1)),
  ];
}

// A table that holds one page of `rows` at a time, with search and sorting.
// A column has a title and a value(row), and may have a show(row) and a style (a CSS class).
// A filter has a title and a keep(row). Returns a function that turns on one more filter.
function pagedTable(host, columns, rows, { size = 12, filters = [], pick, point } = {}) {
  let matches = rows, page = 0, order = null, filter = null, texts = null;
  const search = make("input", { type: "search", placeholder: "Search", oninput: select });
  const chips = make("span", { class: "controls", style: "margin: 0" });
  const place = make("span", { class: "muted" });
  const turn = (label, sign, step) =>
    make("button", { "aria-label": label, onclick: () => ((page += step), show()) }, sign);
  const back = turn("Previous page", "‹", -1), on = turn("Next page", "›", 1);
  const head = make("tr"), body = make("tbody");
  if (rows.length > size || filters.length) {
    host.append(make("div", { class: "controls" }, search, chips, place, back, on));
  }
  host.append(make("table", {}, make("thead", {}, head), body));

  function textOf(row) {
    const values = columns.map((column) => column.value(row));
    return values.filter((value) => typeof value === "string").join("\n").toLowerCase();
  }

  function select() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map(textOf);
    matches = rows.filter(
      (row, at) => (!filter || filter.keep(row)) && words.every((word) => texts[at].includes(word)),
    );
    if (order) {
      const keyed = matches.map((row) => [order.column.value(row) ?? -Infinity, row]);
      keyed.sort(([a], [b]) => order.sign * ((a > b) - (a < b)));
      matches = keyed.map(([, row]) => row);
    }
    page = 0;
    show();
  }

  function heading(column) {
    const sign = order?.column === column ? order.sign : 0;
    const onclick = () => ((order = { column, sign: -sign || 1 }), select());
    const title = column.title + [" ▾", "", " ▴"][sign + 1];
    return make("th", { class: column.style ?? "" }, make("button", { onclick }, title));
  }

  function chip(own) {
    const onclick = () => ((filter = filter === own ? null : own), select());
    return make("button", { "aria-pressed": filter === own, onclick }, own.title);
  }

  function line(row) {
    const cells = columns.map((column) =>
      make("td", { class: column.style ?? "name", "data-title": column.title }, (column.show ?? column.value)(row) ?? ""),
    );
    const element = make("tr", pick ? { class: "pickable", tabindex: 0 } : {}, cells);
    if (pick) element.onclick = () => pick(row);
    if (pick) element.onkeydown = (event) => event.key === "Enter" && pick(row);
    if (point) element.onmouseenter = () => point(row);
    return element;
  }

  function show() {
    const start = isPrinting() ? 0 : page * size;
    const shown = matches.slice(start, start + (isPrinting() ? MAX_PRINTED_ROWS : size));
    head.replaceChildren(...columns.map(heading));
    body.replaceChildren(...shown.map(line));
    chips.replaceChildren(...[...new Set([...filters, filter])].filter(Boolean).map(chip));
    place.textContent = shown.length
      ? `${grouped(start + 1)}–${grouped(start + shown.length)} of ${grouped(matches.length)}`
      : "None";
    back.disabled = !page;
    on.disabled = start + size >= matches.length;
  }

  show();
  whenPrinting(show);
  return (extra) => ((filter = extra), (search.value = ""), select());
}
