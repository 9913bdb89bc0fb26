// A heat map of lateness. Cells are in thousandths of their column's time.

const HEAT = ["sunken", "hot", "bad"];

function heatMap(edges, rows, top, since) {
  const [left, axis] = [84, 22];
  const rowHeight = Math.max(2, Math.min(26, Math.floor(300 / rows.length)));
  const [first, last] = [edges[0], edges.at(-1)];
  const xOf = (time, width) => left + ((time - first) / (last - first)) * (width - left);
  const bottom = rows.length * rowHeight;

  function drawLabels(context, colours) {
    const taken = [];
    const label = (row, index) => {
      const y = Math.min(Math.max((index + 0.5) * rowHeight, 6), bottom - 5);
      if (taken.some((other) => Math.abs(other - y) < 12)) return;
      taken.push(y);
      write(context, row.is_culprit ? `rank ${row.rank} ▸` : `rank ${row.first}`, left - 6, y,
        colours.of(row.is_culprit ? "bad" : "faint"), "right");
    };
    const every = 2 ** Math.max(0, Math.ceil(Math.log2((rowHeight < 12 ? 24 : 12) / rowHeight)));
    rows.forEach((row, index) => row.is_culprit && label(row, index));
    rows.forEach((row, index) => index % every === 0 && label(row, index));
  }

  function draw(context, width, colours) {
    const gap = rowHeight > 8 ? 1 : 0;
    rows.forEach((row, index) => row.cells.forEach((cell, column) =>
      fillCell(context, colours.along(HEAT, cell / top), xOf(edges[column], width), index * rowHeight,
        xOf(edges[column + 1], width), (index + 1) * rowHeight - gap)));
    drawLabels(context, colours);
    for (const time of ticks(first, last, width / 110)) {
      const x = xOf(time, width);
      fillCell(context, colours.of("own"), x, bottom, x + 1, bottom + 4);
      write(context, `${time} s`, x, bottom + 13, colours.of("faint"), x > width - 24 ? "right" : "center");
    }
    if (since !== null) fillCell(context, colours.of("ink"), xOf(since, width), 0, xOf(since, width) + 1, bottom + 4);
  }

  function describe(x, y, width) {
    const row = rows[Math.floor(y / rowHeight)];
    const column = edges.findIndex((edge) => xOf(edge, width) > x) - 1;
    if (!row || column < 0) return null;
    const share = row.cells[column] / 1000;
    return [
      row.first === row.last ? `rank ${row.first}` : `rank ${row.rank}, the latest of ranks ${row.first}-${row.last}`,
      `${+edges[column].toFixed(3)} s to ${+edges[column + 1].toFixed(3)} s`,
      row.cells.length === 0 ? "has no like to be compared with"
        : `${duration(Math.abs(share) * (edges[column + 1] - edges[column]))} ${share < 0 ? "earlier" : "later"} than its like (${percent(Math.abs(share))})`,
    ];
  }
  return canvas("Lateness by rank and time", () => bottom + axis, draw, describe);
}

function latenessSection({ lateness }) {
  if (!lateness) {
    return "Lateness needs two or more ranks that repeat the same calls, and the ends of those calls, which `ringside run` records.";
  }
  const { edges, rows, latest, since } = lateness;
  // Jitter stays pale in a job where nobody is late.
  const top = Math.max(200, largest(rows.map((row) => largest(row.cells))));
  return [
    html("p.faint", "How much longer each rank took between its calls than the ranks that do the same work."),
    heatMap(edges, rows, top, since),
    latest.length > 0 && [html("h3", "The latest ranks, one by one"), heatMap(edges, latest, top, since)],
    legend(ramp("on time", HEAT, `late by ${percent(top / 1000)} of the time`),
      since !== null && html("span", "│ where it began"),
      html("span", "Seconds since the recording began."),
      rows.some((row) => row.cells.length === 0) && html("span", "A blank row has no like."),
      latest.length > 0 && html("span", "In the first map, each row shows the latest of its ranks.")),
  ];
}
