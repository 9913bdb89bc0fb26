// Who sent how much to whom.

const VOLUME = ["sunken", "cold", "ink"];

function trafficMatrix({ bins, marked }, cells) {
  const [left, top] = [46, 18];
  const count = bins.length;
  const most = largest(cells);
  const side = (width) => Math.min(Math.floor((Math.min(width, 560) - left - 2) / count), 56) || (width - left) / count;
  const name = ([first, last]) => (first === last ? `rank ${first}` : `ranks ${first}-${last}`);

  function draw(context, width, colours) {
    const size = side(width);
    const gap = size > 8 ? 1 : 0;
    cells.forEach((value, at) => {
      const [x, y] = [left + (at % count) * size, top + Math.floor(at / count) * size];
      // Four powers of ten, so that pipelines show beside gradients.
      const share = value > 0 ? Math.max(0.08, 0.75 + (0.67 * Math.log10(value / most)) / 4) : 0;
      fillCell(context, colours.along(VOLUME, share), x, y, x + size - gap, y + size - gap);
    });
    const every = 2 ** Math.max(0, Math.ceil(Math.log2((count > 16 ? 40 : 20) / size)));
    for (let at = 0; at < count; at += every) {
      write(context, bins[at][0], left - 6, top + (at + 0.5) * size, colours.of("faint"), "right");
      write(context, bins[at][0], left + (at + 0.5) * size, 8, colours.of("faint"), "center");
    }
    context.strokeStyle = colours.of("bad");
    context.lineWidth = 2.5;
    const margin = size < 10 ? 3 : 0;
    for (const [from, to] of marked) {
      context.strokeRect(left + to * size - margin, top + from * size - margin, size - gap + 2 * margin, size - gap + 2 * margin);
    }
  }

  function describe(x, y, width) {
    const [from, to] = [y - top, x - left].map((place) => Math.floor(place / side(width)));
    return bins[from] && bins[to] && [`${name(bins[from])} to ${name(bins[to])}`, bytes(cells[from * count + to])];
  }
  return [
    canvas("Bytes sent, by sender and receiver", (width) => top + side(width) * count + 4, draw, describe),
    legend(html("span", `The largest cell is ${bytes(most)}; the scale is logarithmic.`), marked.length > 0 && swatch("bad", "the guilty link")),
  ];
}

function trafficSection({ traffic }) {
  if (!traffic) return "No rank sent anything to another. Ringside counts the bytes of NCCL, RCCL and MPI calls under `ringside run`.";
  const { direct, spread, totals } = traffic;
  const layers = [["All", direct.map((value, at) => value + spread[at])]];
  if (largest(direct) > 0 && largest(spread) > 0) layers.push(["To one peer", direct], ["To all others", spread]);
  const matrix = html("div.stack", trafficMatrix(traffic, layers[0][1]));
  const all = sum(totals.map((total) => total.bytes));
  return [
    html("p.faint", "Bytes sent in the whole attempt. Rows send, and columns receive."),
    html("div.columns", matrix, html("div.stack",
      choices(layers.map(([name]) => name), (index) => show(matrix, trafficMatrix(traffic, layers[index][1]))),
      table(["On", ">Sent", ""], totals.map((total) => [total.on, bytes(total.bytes), bar([["cold", total.bytes / all]])])),
      caption("A collective's bytes are spread evenly over its other ranks. The library's rings and trees pass the same data between fewer pairs."))),
  ];
}
