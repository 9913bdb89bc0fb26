// How each rank's time divides between computing and communicating.

const OVERLAP_PARTS = {
  kernels: [["own", "computing"], ["both", "computing and communicating"], ["moving", "only communicating"], ["idle", "idle"]],
  calls: [["own", "outside calls"], ["waiting", "waiting for other ranks"], ["moving", "moving data"]],
};

function overlapSection({ overlap }) {
  if (!overlap) return "This needs the GPU's kernels, which `ringside run --trace` records.";
  const { source, mean, rows, strip } = overlap;
  const parts = OVERLAP_PARTS[source];
  const describe = ({ label, shares }) => [label, ...parts.map(([, name], at) => `${percent(shares[at])} ${name}`)];
  const line = (row) => [
    html(row.is_culprit ? "span.culprit-name" : "span", row.label),
    withTip(bar(parts.map(([colour], at) => [colour, row.shares[at]])), () => describe(row)),
  ];
  function drawStrip(context, width, colours) {
    strip.forEach((row, index) => {
      let y = 64;
      parts.forEach(([colour], at) => {
        const height = 64 * row.shares[at];
        if (height >= 0.5) fillCell(context, colours.of(colour), (index * width) / strip.length, y - height, ((index + 1) * width) / strip.length, y);
        y -= height;
      });
    });
  }
  const communicating = mean[1] + mean[2];
  const lead = source === "calls"
    ? prose("The recording has no GPU kernels, so this is each rank's time in and between its calls, not true overlap. `ringside run --trace` records the kernels.")
    : communicating > 0
      ? `Other kernels run during ${percent(mean[1] / communicating)} of the communication. The rest of it takes ${percent(mean[2])} of a GPU's time.`
      : "No kernel of NCCL or RCCL ran.";
  return [
    html("p.faint", lead),
    html("div.bars", rows.length > 1 && line({ label: "mean", shares: mean }), rows.map(line),
      strip.length > 0 && [html("span", "all, in order"),
        html("div", canvas("The same for all ranks", () => 64, drawStrip, (x, y, width) => {
          const row = strip[Math.floor((x / width) * strip.length)];
          return row && describe(row);
        }))]),
    legend(parts.map(([colour, name]) => swatch(colour, name)),
      strip.length > 0 && html("span", "Rows and columns show the ranks that differ most from the mean.")),
  ];
}
