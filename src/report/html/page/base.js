// What the sections share. Names come from the job, so text only ever enters as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);

function filled(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child === null || child === undefined || child === false) continue;
    if (child.constructor !== Object) element.append(child);
    else for (const [name, value] of Object.entries(child)) element.setAttribute(name, value);
  }
  return element;
}

// `tag.class.class`, then attributes, children and text in any order.
function maker(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    element.classList.add(...classes.filter(Boolean));
    return filled(element, children);
  };
}
const html = maker((tag) => document.createElement(tag));
const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

// Our own sentences, with `commands` in them.
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", part) : part));
const caption = (text) => html("p.caption", prose(text));

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

const digits = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : +value.toPrecision(3));
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= step - 0.5 && unit + 1 < units.length; unit++) value /= step;
  return `${digits(value)}\u00a0${units[unit]}`;
}
const duration = (seconds) => (seconds ? scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]) : "0");
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const rate = (perSecond) => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const percent = (share) => `${+(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`;
const whole = (count) => Math.round(count).toLocaleString("en");

// Round values from `low` to `high`, about `count` of them.
function ticks(low, high, count) {
  const rough = (high - low) / count;
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const values = [];
  for (let at = Math.ceil(low / step); at * step <= high; at++) values.push(+(at * step).toPrecision(12));
  return values;
}

// The colours of the present theme, as canvases need them.
function palette() {
  const style = getComputedStyle(document.documentElement);
  const known = {};
  const of = (name) => (known[name] ??= style.getPropertyValue(`--${name}`).trim());
  const parts = (name) => [1, 3, 5].map((at) => parseInt(of(name).slice(at, at + 2), 16));
  // The colour that lies at `share` of the way through these.
  const along = (names, share) => {
    const place = Math.min(Math.max(share, 0), 1) * (names.length - 1);
    const index = Math.min(Math.floor(place), names.length - 2);
    const [from, to] = [parts(names[index]), parts(names[index + 1])];
    return `rgb(${from.map((part, at) => Math.round(part + (to[at] - part) * (place - index)))})`;
  };
  return { of, along };
}

const tip = document.getElementById("tip");
// `describe(x, y)` gives the lines for a place in the element, or nothing.
function withTip(element, describe) {
  element.addEventListener("pointermove", (event) => {
    const box = element.getBoundingClientRect();
    const lines = describe(event.clientX - box.left, event.clientY - box.top);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = "0";
    const above = event.clientY + 18 + tip.offsetHeight > innerHeight;
    tip.style.top = `${event.clientY + (above ? -10 - tip.offsetHeight : 18)}px`;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  return element;
}

// What must be drawn again when the page's width or theme changes, by element.
const painters = new Map();
function repaint(within = document.body) {
  for (const [element, paint] of painters) {
    if (!element.isConnected) painters.delete(element);
    else if (within.contains(element)) paint();
  }
}
function show(container, ...children) {
  container.replaceChildren();
  repaint(filled(container, children));
}

// `height(width)`, `draw(context, width, colours)` and `describe(x, y, width)` are in CSS pixels.
function canvas(label, height, draw, describe) {
  const element = html("canvas", { role: "img", "aria-label": label });
  painters.set(element, () => {
    const width = element.clientWidth;
    element.style.height = `${height(width)}px`;
    element.width = Math.round(width * devicePixelRatio);
    element.height = Math.round(height(width) * devicePixelRatio);
    const context = element.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${getComputedStyle(element).fontFamily}`;
    context.textBaseline = "middle";
    draw(context, width, palette());
  });
  return withTip(element, (x, y) => describe(x, y, element.clientWidth));
}

// On whole pixels, so that neighbours leave no seam.
function fillCell(context, colour, left, top, right, bottom) {
  const [x, y] = [Math.round(left), Math.round(top)];
  context.fillStyle = colour;
  context.fillRect(x, y, Math.max(Math.round(right) - x, 1), Math.max(Math.round(bottom) - y, 1));
}

function write(context, text, x, y, colour, align = "left") {
  context.fillStyle = colour;
  context.textAlign = align;
  context.fillText(text, x, y);
}

const swatch = (colour, name) => html("span", html("i", { style: `background:var(--${colour})` }), name);
const ramp = (low, colours, high) =>
  html("span", low, html("i.ramp", { style: `background:linear-gradient(90deg,${colours.map((name) => `var(--${name})`)})` }), high);
const legend = (...entries) => html("div.legend", entries);

// `parts` are [colour, share].
const bar = (parts) =>
  html("div.bar", parts.map(([colour, share]) => html("i", { style: `background:var(--${colour});width:${100 * share}%` })));

const figures = (pairs) =>
  html("div.figures", pairs.map(([value, meaning]) => html("div", html("b", value), html("span", meaning))));

// A heading that begins with ">" stands above numbers. Long tables show their tail on request.
function table(headings, rows, shown = 10) {
  const cell = (tag, content, column) => html(headings[column].startsWith(">") ? `${tag}.number` : tag, content);
  const lines = rows.map((row) => html("tr", row.map((content, column) => cell("td", content, column))));
  const head = html("tr", headings.map((name, column) => cell("th", name.replace(/^>/, ""), column)));
  const body = html("tbody", lines.slice(0, shown));
  const more = html("button", `Show ${lines.length - shown} more`);
  more.onclick = () => {
    body.append(...lines.slice(shown));
    more.remove();
  };
  return html("div.scroll", html("table", html("thead", head), body), lines.length > shown && more);
}

// Buttons of which one is pressed; none if there is no choice.
function choices(names, choose) {
  const buttons = names.map((name, index) => html("button", { "aria-pressed": index === 0 }, name));
  buttons.forEach((button, index) => {
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(index);
    };
  });
  return names.length > 1 && html("span.choices", buttons);
}
