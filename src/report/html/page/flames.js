// One rank's flame graph beside the typical rank's, on one scale. Times are in microseconds.

const DIFFERENCE = ["cold", "idle", "hot"];
const FRAME_HEIGHT = 18;

// The view's nodes for one rank, as a tree. Folding drops the frames that only pass time on.
function flameTree(view, rank, folds) {
  const nodes = view.nodes.map(([, name], at) =>
    ({ name: view.names[name], own: rank.own[at], typical: rank.typical[at], children: [] }));
  view.nodes.forEach(([parent], at) => at > 0 && nodes[parent].children.push(nodes[at]));
  const heir = (node) => node.children.find((child) => child.own >= 0.98 * node.own && child.typical >= 0.98 * node.typical);
  const isBare = (node) => node.children.length === 1 && heir(node) && heir(node).name !== "[blocked]";
  for (const node of nodes) {
    node.children.sort((left, right) => (left.name < right.name ? -1 : 1));
    node.callees = { own: sum(node.children.map((child) => child.own)), typical: sum(node.children.map((child) => child.typical)) };
  }
  for (const node of folds ? nodes : []) {
    while (isBare(node) && isBare(node.children[0]) && isBare(node.children[0].children[0])) {
      const skipped = node.children[0];
      skipped.children[0].folded = (skipped.folded ?? 0) + 1;
      [node.children, skipped.children] = [skipped.children, []];
    }
  }
  return nodes[0];
}

// In shares of the picture's width.
function placeFrames(root, side, scale) {
  const frames = [];
  const pending = [{ node: root, depth: 0, left: 0, width: root[side] / scale }];
  while (pending.length > 0) {
    const frame = pending.pop();
    if (!(frame.width > 0.001)) continue;
    frames.push(frame);
    // Medians of callees can add up to more than their caller's.
    const unit = frame.width / Math.max(frame.node[side], frame.node.callees[side]);
    let left = frame.left;
    for (const node of frame.node.children) {
      pending.push({ node, depth: frame.depth + 1, left, width: node[side] * unit });
      left += node[side] * unit;
    }
  }
  return frames;
}

function flameGraph(root, side, label, compares, zoom) {
  const scale = Math.max(root.own, compares ? root.typical : 0);
  const frames = placeFrames(root, side, scale);
  const find = (x, y, width) => frames.find((frame) =>
    frame.depth === Math.floor(y / FRAME_HEIGHT) && frame.left <= x / width && x / width < frame.left + frame.width);

  function draw(context, width, colours) {
    for (const { node, depth, left, width: share } of frames) {
      const [x, y, room] = [left * width, depth * FRAME_HEIGHT, share * width];
      const change = compares ? (node.own - node.typical) / Math.max(node.own, node.typical, scale / 20) : 0;
      fillCell(context, colours.along(DIFFERENCE, 0.5 + change * 0.45), x, y, x + room - 1, y + FRAME_HEIGHT - 1);
      if (room < 28) continue;
      let text = (node.folded ? "⋯ " : "") + node.name;
      const fits = (room - 8) / context.measureText(text).width;
      if (fits < 1) text = `${[...text].slice(0, Math.max(1, Math.floor([...text].length * fits) - 2)).join("")}…`;
      write(context, text, x + 4, y + FRAME_HEIGHT / 2, colours.of("ink"));
    }
  }

  function describe(x, y, width) {
    const node = find(x, y, width)?.node;
    return node && [node.name, `${duration(node.own / 1e6)} in ${label}`, compares && `${duration(node.typical / 1e6)} in the typical rank`,
      node.folded && `${node.folded} callers above it are folded`];
  }
  // Slivers do not make it taller: zooming shows them.
  const height = (largest(frames.map((frame) => (frame.width > 0.02 ? frame.depth : 0))) + 1) * FRAME_HEIGHT;
  const picture = canvas(`Flame graph of ${side === "own" ? label : "the typical rank"}`, () => height, draw, describe);
  picture.onclick = (event) => {
    const frame = find(event.offsetX, event.offsetY, picture.clientWidth);
    if (frame) zoom(frame.depth > 0 ? frame.node : null);
  };
  return picture;
}

// The frames where the rank's time parts from the typical one's: the innermost that hold an excess.
function excesses(view, rank) {
  const excess = view.nodes.map((node, at) => rank.own[at] - rank.typical[at]);
  const isExplained = excess.map(() => false);
  view.nodes.forEach(([parent, name], at) => {
    if (at > 0 && view.names[name] !== "[blocked]" && excess[at] >= 0.8 * excess[parent]) isExplained[parent] = true;
  });
  const nameOf = (at) => view.names[view.nodes[at][1]];
  // Where there is Python, the interpreter's frames say little.
  const describe = (innermost) => {
    const path = [];
    for (let at = innermost; at > 0; at = view.nodes[at][0]) path.push(at);
    const python = path.filter((at) => view.nodes[at][2]);
    const [first, ...callers] = (python.length > 0 ? python : path).slice(0, 4);
    return [nameOf(first), callers.map((at) => ` ‹ ${nameOf(at)}`).join("") + (first !== innermost ? `; in ${nameOf(innermost)}` : "")];
  };
  const places = new Map();
  excess.forEach((time, at) => {
    if (at === 0 || isExplained[at] || time < 0.01 * rank.own[0] || time < 0.2 * rank.own[at] || nameOf(at) === "[blocked]") return;
    const words = describe(at);
    const { own, typical } = places.get(words.join("")) ?? { own: 0, typical: 0 };
    places.set(words.join(""), { words, own: own + rank.own[at], typical: typical + rank.typical[at] });
  });
  return [...places.values()].filter(({ own, typical }) => own - typical >= 0.03 * rank.own[0])
    .sort((left, right) => right.own - right.typical - (left.own - left.typical)).slice(0, 4)
    .map(({ words, own, typical }) => [[words[0], html("span.faint", words[1])], duration(own / 1e6), duration(typical / 1e6),
      html("span.worse", `+${duration((own - typical) / 1e6)}`)]);
}

function flameView(view) {
  const compares = view.count > 1;
  const picker = html("select", { "aria-label": "Rank" }, view.ranks.map((rank) => html("option", rank.label + (rank.is_culprit ? " (culprit)" : ""))));
  const folds = html("input", { type: "checkbox", checked: "" });
  const body = html("div.stack");
  function contents(zoomed) {
    const rank = view.ranks[picker.selectedIndex];
    const root = zoomed ?? flameTree(view, rank, folds.checked);
    const pane = (side, title) => html("div", html("h3", title), flameGraph(root, side, rank.label, compares, (node) => show(body, contents(node))));
    const rows = compares ? excesses(view, rank) : [];
    return [
      html("div.columns.flames", pane("own", rank.label), compares && pane("typical", "the typical rank")),
      rows.length > 0 && table(["Where it spends more", `>${rank.label}`, ">Typical", ">More"], rows),
    ];
  }
  picker.onchange = folds.onchange = () => show(body, contents());
  return [
    html("div.controls", picker, html("label", folds, " Fold frames that only pass time on"),
      view.count > view.ranks.length && html("span.faint", prose(`${view.ranks.length} of ${whole(view.count)}, the most unusual first; \`--ranks\` chooses others.`))),
    filled(body, [contents()]),
    legend(compares && ramp("less than the typical rank", DIFFERENCE, "more"), html("span", "Click a frame to zoom, and the top one to go back.")),
  ];
}

function flamesSection({ flames }) {
  if (flames.length === 0) return "The recording has no stacks or regions. `ringside run --sample` takes the stacks of every thread, native and Python.";
  const body = html("div.stack", flameView(flames[0]));
  return [
    html("p.faint", "Callers stand above what they call. The typical rank has the median of the others in every frame."),
    choices(flames.map((view) => view.name), (index) => show(body, flameView(flames[index]))),
    body,
  ];
}
