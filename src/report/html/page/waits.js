// The wait-for graph: causes on top, and below them those who wait.

function arrowHead(id, colour) {
  return svg("marker", { id, viewBox: "0 0 10 10", refX: 8, refY: 5, markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0 0L10 5L0 10z", style: `fill:var(--${colour})` }));
}

function waitArrow(from, to, rowsApart) {
  const middle = (box) => box.offsetLeft + box.offsetWidth / 2;
  const bottom = (box) => box.offsetTop + box.offsetHeight;
  const side = Math.sign(middle(to) - middle(from));
  const gap = Math.abs(middle(to) - middle(from));
  if (from === to) return `M${middle(from) - 22} ${from.offsetTop}c0 -30 44 -30 44 0`;
  if (rowsApart === 0) {
    // A cycle goes round: rightwards above its row, and back below it.
    const [start, end] = side > 0 ? [from.offsetTop, to.offsetTop] : [bottom(from), bottom(to)];
    const bend = side > 0 ? start - 32 : Math.max(start, end) + 32;
    const [left, right] = [middle(from) + 50 * side, middle(to) - 50 * side];
    return `M${left} ${start}C${left} ${bend} ${right} ${bend} ${right} ${end}`;
  }
  const [start, end] = rowsApart > 0 ? [from.offsetTop, bottom(to)] : [bottom(from), to.offsetTop];
  const aside = rowsApart > 0 ? 0 : -70;
  const [x0, x1] = [middle(from) + aside, middle(to) - (side * Math.min(gap, 400)) / 6 + aside];
  const stem = end + 10 * Math.sign(start - end);
  return `M${x0} ${start}C${x0} ${(start + stem) / 2} ${x1} ${(start + stem) / 2} ${x1} ${stem}V${end}`;
}

function waitsSection({ waits }) {
  const boxes = waits.map(({ is_culprit, count, ranks, state, site }) => {
    const isLong = ranks.length > 32;
    const box = html(`div.box.${is_culprit ? "culprit" : ""}`, html("b", isLong ? `${whole(count)} ranks` : ranks), state,
      site && html("div.faint", site), isLong && html("div.faint", `${ranks.slice(6, 30).replace(/,[^,]*$/, "")}, …`));
    return withTip(box, () => isLong && [ranks]);
  });
  const rows = [];
  waits.forEach((group, index) => (rows[group.distance] ??= html("div.row")).append(boxes[index]));
  const arrows = svg("svg");
  const graph = html("div.graph", arrows, rows);
  const arrowsOf = (kind) => waits.flatMap((group, index) => group[kind].map((other) => svg(`path.arrow.${kind}`, {
    d: waitArrow(boxes[index], boxes[other], group.distance - waits[other].distance),
    "marker-end": `url(#to-${kind})`,
  })));
  painters.set(graph, () =>
    arrows.replaceChildren(arrowHead("to-awaited", "faint"), arrowHead("to-stalled", "bad"), ...arrowsOf("awaited"), ...arrowsOf("stalled")));
  const has = (kind) => waits.some((group) => group[kind].length > 0);
  return [
    html("p.faint", has("awaited") ? "Arrows lead from those who wait to those they wait for. Ranks with the same part share a box."
      : "No rank waits for another to make a call.", has("stalled") && " A red arrow is a wait for data that does not arrive."),
    html("div.scroll", graph),
  ];
}
