// Bus bandwidth by size beside the model's, and the split of each kind of call's time.

// A lone point without a model makes no chart, so all such share one, each with a label.
function gatherCharts(charts) {
  const isLone = (chart) => chart.points.length === 1 && chart.model.length === 0;
  const lone = charts.filter(isLone);
  if (lone.length < 2) return charts;
  const points = lone.map((chart) => ({ ...chart.points[0], label: chart.name, on: chart.on }));
  return [...charts.filter((chart) => !isLone(chart)), { name: "Calls of one size", points, model: [] }];
}

// To the right of their points and of any close by, and pushed down where they would collide.
function pointLabels(points, xOf, yOf) {
  const spots = points.filter((point) => point.label).map((point) =>
    ({ text: `${point.label} ${bytes(point.bytes)}`, x: xOf(point.bytes), y: yOf(point.bus ?? point.bus_with_waits) }));
  const placed = [];
  for (const spot of spots.sort((one, other) => one.y - other.y)) {
    const near = spots.filter((other) => Math.abs(other.x - spot.x) < 50 && Math.abs(other.y - spot.y) < 30);
    const label = { ...spot, x: largest(near.map((other) => other.x)) + 10 };
    for (const other of placed) if (Math.abs(other.x - label.x) < 120) label.y = Math.max(label.y, other.y + 13);
    placed.push(label);
  }
  return placed.map(({ text, x, y }) => svg("text.faint", { x, y: y + 4 }, text));
}

function bandwidthChart({ name, points, model }, width) {
  const [height, left, right, top, bottom] = [200, 66, width - (points[0].label ? 130 : 24), 12, 176];
  // Powers of two in size, and of ten in rate.
  const all = [...points, ...model];
  const sizes = all.map((point) => Math.log2(point.bytes));
  const [low, high] = [Math.floor(Math.min(...sizes) - 0.5), Math.ceil(Math.max(...sizes) + 0.5)];
  const rates = all.flatMap((point) => [point.bus, point.bus_with_waits]).filter((value) => value > 0).map(Math.log10);
  const [least, most] = [Math.floor(Math.min(...rates)), Math.floor(Math.max(...rates)) + 1];
  const xOf = (size) => left + ((Math.log2(size) - low) / (high - low)) * (right - left);
  const yOf = (value) => bottom - ((Math.log10(value) - least) / (most - least)) * (bottom - top);
  const line = (along) => along.map((point, at) => `${at ? "L" : "M"}${xOf(point.bytes)} ${yOf(point.bus)}`).join("");

  const chart = svg("svg", { width, height, role: "img", "aria-label": name });
  for (let power = least; power <= most; power += Math.ceil((most - least) / 6)) {
    const y = yOf(10 ** power);
    chart.append(svg("path", { d: `M${left} ${y}H${right}`, style: "stroke:var(--rule)" }),
      svg("text.faint", { x: left - 6, y: y + 4, "text-anchor": "end" }, rate(10 ** power)));
  }
  const step = [1, 2, 5, 10, 20].find((each) => ((right - left) * each) / (high - low) >= 56) ?? 20;
  for (let power = Math.ceil(low / step) * step; power <= high; power += step) {
    chart.append(svg("text.faint", { x: xOf(2 ** power), y: bottom + 17, "text-anchor": "middle" }, bytes(2 ** power)));
  }
  filled(chart, [
    model.length > 0 && svg("path.model", { d: line(model), style: "fill:none;stroke:var(--faint);stroke-width:1.5;stroke-dasharray:5 4" }),
    svg("path", { d: line(points.filter((point) => point.bus && !point.label)), style: "fill:none;stroke:var(--moving);stroke-width:1.5" }),
    pointLabels(points, xOf, yOf),
  ]);
  for (const point of points) {
    const x = xOf(point.bytes);
    chart.append(withTip(svg("g.point",
      point.bus && svg("path", { d: `M${x} ${yOf(point.bus)}V${yOf(point.bus_with_waits)}`, style: "stroke:var(--waiting);stroke-width:2" }),
      svg("circle", { cx: x, cy: yOf(point.bus_with_waits), r: 4.5, style: "fill:var(--waiting)" }),
      point.bus && svg("circle", { cx: x, cy: yOf(point.bus), r: 4.5, style: "fill:var(--moving)" })),
    () => [point.label && `${point.label} on ${point.on}`, bytes(point.bytes), point.bus && `${rate(point.bus)} while moving data`, `${rate(point.bus_with_waits)} with the waits`,
      point.bus_of_model && `${rate(point.bus_of_model)} in the model`]));
  }
  return chart;
}

function callsTable(calls) {
  const most = largest(calls.map((call) => call.waiting_share + call.moving_share));
  return table(["Call", "On", ">Size", ">Calls", ">Waiting", ">Moving", ">Model", ">Of the time", ""], calls.map((call) => [
    [call.function, call.choice && html("span.faint", ` ${call.choice}`)], call.on, bytes(call.bytes), whole(call.calls),
    duration(call.waiting), duration(call.moving), call.model ? duration(call.model) : "–",
    percent(call.waiting_share + call.moving_share),
    bar([["waiting", call.waiting_share / most], ["moving", call.moving_share / most]]),
  ]), 8);
}

function bandwidthSection({ charts, calls }) {
  if (charts.length + calls.length === 0) {
    return "No call was seen to end. With NCCL or RCCL, that needs `ringside run`, without `--kernel-events off`.";
  }
  const hasModel = charts.some((chart) => chart.model.length > 0);
  return [
    html("p.faint", "A call first waits for the last rank that it needs, and then moves data. Only the second part is the network's."),
    html("div.charts", gatherCharts(charts).map((chart) => {
      const place = html("div");
      painters.set(place, () => {
        place.replaceChildren();
        place.append(bandwidthChart(chart, place.clientWidth));
      });
      return html("figure", html("h3", { title: chart.on ?? "" }, chart.name, chart.on && html("span.faint", ` on ${chart.on}`)), place);
    })),
    charts.length > 0 && legend(calls.length > 0 && swatch("moving", "bus bandwidth while moving data"), swatch("waiting", "with the waits"),
      html("span", hasModel ? "- - - the model of this hardware" : "There is no model: that needs NCCL or RCCL, and the GPUs' topology in the recording.")),
    calls.length > 0 && [callsTable(calls), caption("Times are the means of one call. Sizes are those that the calls name; in the charts, as in nccl-tests, a gathering or scattering has that of all parts.")],
  ];
}
