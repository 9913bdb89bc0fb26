// The job's hosts, and one or two of them in detail with the guilty link between them.

const PART = { width: 68, height: 34, slot: 76, level: 56 };

// The PCI tree hangs from the CPUs, and the devices stand in one row. Places are the boxes' middles.
function placeParts(host, width) {
  const places = host.boxes.map(() => ({ depth: 0, children: [] }));
  host.boxes.forEach(({ parent }, at) => {
    if (parent < 0) return;
    places[at].depth = places[parent].depth + 1;
    places[parent].children.push(places[at]);
  });
  const rowDepth = largest(places.map((place) => place.depth));
  let left = leavesOf(host);
  const slot = Math.min((width - 24) / left, 150);
  const margin = (width - slot * left) / 2;
  for (let at = places.length - 1; at >= 0; at--) {
    const { children, depth } = places[at];
    places[at].x = children.length > 0 ? (children[0].x + children.at(-1).x) / 2 : margin + (--left + 0.5) * slot;
    places[at].y = 50 + (["gpu", "nic"].includes(host.boxes[at].kind) ? rowDepth : depth) * PART.level;
  }
  const row = 50 + rowDepth * PART.level + PART.height / 2;
  const hasSwitch = host.boxes.some((box) => box.links_to_switch > 0);
  return { places, row, hasSwitch, height: row + (host.fabric.length > 0 ? 64 : hasSwitch ? 50 : 16) };
}

function leavesOf(host) {
  return host.boxes.length - new Set(host.boxes.map((box) => box.parent).filter((parent) => parent >= 0)).size;
}

// `yOf` turns the second host upside down, so that the devices of both face each other.
function drawHost(host, { places, row, hasSwitch, height }, width, yOf) {
  const text = (kind, x, y, words, anchor = "middle") => svg(`text.${kind}`, { x, y: y + 4, "text-anchor": anchor }, words);
  const cut = (words, most) => ([...words].length > most ? `…${[...words].slice(1 - most).join("")}` : words);
  const wires = host.boxes.map((box, at) => {
    const [own, parent] = [places[at], places[box.parent]];
    return [
      parent && svg("path.wire", { d: `M${parent.x} ${yOf(parent.y)}V${yOf(parent.y + 26)}H${own.x}V${yOf(own.y)}` }),
      box.links_to_switch > 0 && svg("path.fabric", { d: `M${own.x} ${yOf(row)}V${yOf(row + 22)}`, "stroke-width": 4 }),
    ];
  });
  const cpus = places.filter((place, at) => host.boxes[at].kind === "cpu");
  if (cpus.length > 1) wires.push(svg("path.wire", { d: `M${cpus[0].x} ${yOf(cpus[0].y)}H${cpus.at(-1).x}`, "stroke-dasharray": "5 4" }));
  const fabric = host.fabric.map(([a, b, count]) => {
    const bend = yOf(row + Math.min(72, 3 * Math.sqrt(Math.abs(places[a].x - places[b].x))));
    return svg("path.fabric", { d: `M${places[a].x} ${yOf(row)}C${places[a].x} ${bend} ${places[b].x} ${bend} ${places[b].x} ${yOf(row)}`, "stroke-width": Math.min(count, 4) });
  });
  const boxes = host.boxes.map((box, at) => {
    const [x, y] = [places[at].x, yOf(places[at].y)];
    const [name, note] = box.rank === null ? [box.name, box.note] : [`rank ${box.rank}`, box.name];
    return withTip(svg("g",
      svg(`rect.part.${box.kind}.${box.is_culprit ? "culprit" : ""}`, { x: x - PART.width / 2, y: y - PART.height / 2, width: PART.width, height: PART.height, rx: 5 }),
      filled(text("", x, y - (note ? 7 : 0), cut(name, 10)), [{ "font-size": 11 }]),
      filled(text("faint", x, y + 7, cut(note, 12)), [{ style: "font-size:9px" }])),
    () => [box.rank !== null && `rank ${box.rank}`, box.name, box.note, box.uplink && `PCIe: ${box.uplink} GB/s`]);
  });
  const band = (top, bottom) => ({ y: Math.min(yOf(top), yOf(bottom)), height: bottom - top, rx: 6 });
  return svg("g.host",
    svg("rect", { x: 0, width, style: "fill:var(--sunken)", ...band(0, height) }),
    filled(text("", 12, yOf(16), host.title, "start"), [{ "font-weight": 600 }]),
    wires, fabric,
    hasSwitch && [svg("rect.part.gpu", { x: 12, width: width - 24, ...band(row + 22, row + 40) }), text("faint", width / 2, yOf(row + 31), "NVSwitch")],
    boxes);
}

function drawHosts(topology, { hosts: chosen, link }, room) {
  const hosts = chosen.map((index) => topology.hosts[index]);
  const width = Math.max(room, 24 + PART.slot * largest(hosts.map(leavesOf)));
  const plans = hosts.map((host) => placeParts(host, width));
  const between = 56;
  if (link && hosts.length === 1) plans[0].height = plans[0].height + 28;
  const height = sum(plans.map((plan) => plan.height)) + (hosts.length - 1) * between;
  const yOf = [(y) => y, (y) => height - y];
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, style: `width:100%;min-width:${0.75 * width}px`, role: "img", "aria-label": "Topology" },
    arrowHead("guilty-way", "bad"), hosts.map((host, at) => drawHost(host, plans[at], width, yOf[at])));
  if (!link) return picture;

  const [from, to] = [plans[0].places[link.from].x, plans.at(-1).places[link.to].x];
  const [start, end] = [plans[0].row, yOf[hosts.length - 1](plans.at(-1).row)];
  const level = hosts.length === 1 ? plans[0].height - 12 : plans[0].height + between / 2 + 8;
  // The label lies on the link if there is room between its ends, and else beside them.
  const [left, right] = [Math.min(from, to), Math.max(from, to)];
  const [x, anchor] = right - left > 7.5 * link.label.length ? [(left + right) / 2, "middle"]
    : left > width - right ? [left - 12, "end"] : [right + 12, "start"];
  return filled(picture, [
    svg("path.guilty", { d: `M${from} ${start}V${level}H${to}V${end}`, "marker-end": "url(#guilty-way)" }),
    svg("text.guilty-label", { x, y: level - 8, "text-anchor": anchor }, link.label),
  ]);
}

function topologySection({ topology }) {
  if (!topology) return "No rank was recorded, so there are no hosts to draw. `ringside topo` describes any machine.";
  const { cells, views } = topology;
  const place = html("div.scroll");
  let view = views[0];
  painters.set(place, () => place.replaceChildren(drawHosts(topology, view, place.clientWidth)));
  const has = (role) => cells.some((cell) => cell.role === role);
  return [
    html("p.faint", topology.summary),
    cells.length > 2 && [
      html("div.hosts", cells.map((cell) => withTip(html(`i.${cell.role}`), () => [cell.hosts, cell.ranks]))),
      legend(swatch("idle", topology.hosts_in_cell > 1 ? `${topology.hosts_in_cell} hosts` : "a host"),
        has("culprit") && swatch("bad", "has a culprit"), has("peer") && swatch("waiting", "at the other end of its link")),
    ],
    choices(views.map(({ name }) => name), (index) => {
      view = views[index];
      repaint(place);
    }),
    place,
    topology.hosts.some((host) => !host.has_machine) &&
      caption("The recording lacks the hardware of these hosts, so only their ranks are drawn. `ringside run` records it on hosts with GPUs."),
  ];
}
