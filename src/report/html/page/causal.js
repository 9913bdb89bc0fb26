// What the program would gain if a function or line took less time.

// All charts have the same scale, from `low` to `high`.
function causalChart({ name, gains }, low, high, width) {
  const [height, left, right, top, bottom] = [170, 46, width - 24, 10, 146];
  const xOf = (speedup) => left + speedup * (right - left);
  const yOf = (gain) => bottom - ((Math.min(Math.max(gain, low), high) - low) / (high - low)) * (bottom - top);
  const line = gains.map(({ speedup, gain }) => `L${xOf(speedup)} ${yOf(gain)}`).join("");
  return svg("svg", { width, height, role: "img", "aria-label": name },
    ticks(low, high, 5).map((gain) => [
      svg("path", { d: `M${left} ${yOf(gain)}H${right}`, style: `stroke:var(--${gain === 0 ? "faint" : "rule"})` }),
      svg("text.faint", { x: left - 6, y: yOf(gain) + 4, "text-anchor": "end" }, percent(gain))]),
    [0, 0.25, 0.5, 0.75, 1].map((speedup) =>
      svg("text.faint", { x: xOf(speedup), y: bottom + 17, "text-anchor": "middle" }, percent(speedup))),
    svg("path", { d: `M${xOf(0)} ${yOf(0)}${line}`, style: "fill:none;stroke:var(--moving);stroke-width:1.5" }),
    gains.map(({ speedup, gain, error, experiments }) => withTip(svg("g.point",
      error !== null && svg("path", { d: `M${xOf(speedup)} ${yOf(gain - error)}V${yOf(gain + error)}`, style: "stroke:var(--waiting);stroke-width:2" }),
      svg("circle", { cx: xOf(speedup), cy: yOf(gain), r: 4, style: "fill:var(--moving)" })),
    () => [`${percent(speedup)} less time here gains ${percent(gain)}`, error !== null && `standard error ${percent(error)}`, `experiments: ${experiments}`])));
}

function causalSection({ causal }) {
  if (causal.problem) return `There is none: ${causal.problem}.`;
  function figuresOf(index) {
    const places = causal.points[index].places.slice(0, 24);
    const all = places.flatMap((place) => place.gains.map(({ gain }) => gain));
    const [low, high] = [Math.max(Math.min(...all, 0) - 0.03, -1), Math.max(...all, 0.07) + 0.03];
    return places.map((place) => {
      const frame = html("div");
      painters.set(frame, () => {
        frame.replaceChildren();
        frame.append(causalChart(place, low, high, frame.clientWidth));
      });
      return html("figure", html("h3", { title: place.file ?? "" }, place.name,
        place.line && place.function && html("span.faint", ` in ${place.function}`)), frame);
    });
  }
  const charts = html("div.charts", figuresOf(0));
  const choose = (index) => show(charts, figuresOf(index));
  return [
    html("p.faint", "Progress point: ", choices(causal.points.map((point) => point.name), choose) || causal.points[0].name),
    charts,
    caption("Across: how much less time the code would take. Up: how much less the program would take from one visit of the progress point to the next. The steepest come first, and a bar is one standard error to each side."),
  ];
}
