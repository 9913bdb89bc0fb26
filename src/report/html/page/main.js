// A section's function gives its contents or, without data, a sentence on how to get some.

const SECTIONS = [
  ["verdict", "Verdict", verdictSection],
  data.baseline && ["changes", "What changed", changesSection],
  data.waits.length > 0 && ["waits", "Who waits for whom", waitsSection],
  data.causal && ["causal", "Causal profile", causalSection],
  ["lateness", "Lateness", latenessSection],
  ["bandwidth", "Bandwidth", bandwidthSection],
  ["traffic", "Traffic", trafficSection],
  ["overlap", "Compute and communication", overlapSection],
  ["flames", "Flame graphs", flamesSection],
  ["topology", "Topology", topologySection],
  ["cost", "The recording's cost", costSection],
].filter(Boolean);

const navigation = html("nav");
for (const [id, title, make] of SECTIONS) {
  const contents = make(data);
  const state = typeof contents === "string" ? "empty" : "";
  document.querySelector("main").append(html(`section.${state}`, { id },
    id !== "verdict" && html("h2", title), state ? html("p", prose(contents)) : contents));
  navigation.append(html(`a.${state}`, { href: `#${id}` }, title));
}
document.title = `${data.title} · Ringside`;
filled(document.querySelector("header"),
  [html("div", html("b", "Ringside"), html("h1", data.title), html("span.faint", data.facts.join(" · "))), navigation]);

repaint();
let paintedWidth = document.body.clientWidth;
new ResizeObserver(() => {
  if (paintedWidth !== document.body.clientWidth) requestAnimationFrame(() => repaint());
  paintedWidth = document.body.clientWidth;
}).observe(document.body);
matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => repaint());
