// The parts that are words and numbers: the verdict, the changes, and the recording's cost.

function findingCard(tone, heading, aside, summary, rows) {
  const row = ([label, text]) => [
    html("dt", label),
    text.startsWith("  ") ? html("dd.code", text.slice(2)) : label === "next" ? html("dd.next", prose(text)) : html("dd", text),
  ];
  return html(`div.finding.${tone}`, html("p.kind", heading, html("span", aside)), html("h2", summary),
    rows.length > 0 && html("dl.rows", rows.map(row)));
}

function verdictSection({ verdict, pace }) {
  const cards = verdict.findings.map(({ slow, heading, kind, summary, rows }) =>
    findingCard(slow ? "slow" : "", heading, kind === heading.toLowerCase() ? "" : kind, summary, rows));
  if (cards.length === 0) {
    const [tone, heading] = verdict.can_tell ? ["healthy", "NO FINDING"] : ["unknown", "NO VERDICT"];
    cards.push(findingCard(tone, heading, "", verdict.otherwise, []));
  }
  const remarks = [
    ...(verdict.more > 0 ? [["", prose(`${verdict.more} more findings are in \`ringside why\`.`)]] : []),
    ...verdict.advice.map((text) => ["advice", text]),
    ...verdict.notes.map((text) => ["note", text]),
  ];
  return [
    cards,
    pace && figures([
      ...(pace.step ? [[duration(pace.step), "a step"]] : []),
      [percent(pace.own), "outside calls"],
      [percent(pace.waiting), "waiting for other ranks"],
      [percent(pace.moving), "moving data"],
    ]),
    remarks.length > 0 && html("dl.rows.remarks", remarks.map(([label, text]) => [html("dt", label), html("dd", text)])),
  ];
}

function changesSection({ baseline }) {
  const most = largest(baseline.changes.map((change) => Math.abs(change.share)));
  const row = ({ kind, name, before, after, per, share }) => [
    html("span.faint", kind), name, before === null ? "–" : duration(before), after === null ? "–" : duration(after),
    html("span.faint", { style: "white-space:nowrap" }, per),
    html(share > 0 ? "span.worse" : "span.better", (share > 0 ? "+" : "−") + percent(Math.abs(share))),
    bar([[share > 0 ? "bad" : "good", Math.abs(share) / most]]),
  ];
  const findings = [
    ...baseline.new_findings.map(({ summary }) => [html("dt", html("span.worse", "new")), html("dd", summary)]),
    ...baseline.gone_findings.map(({ summary }) => [html("dt", html("span.better", "gone")), html("dd", summary)]),
  ];
  return [
    html("p", baseline.summary),
    findings.length > 0 && html("dl.rows", findings),
    baseline.setup.length > 0 &&
      table(["Set-up", "Baseline", "This run"], baseline.setup.map(({ name, before, after }) => [name, before ?? "–", after ?? "–"])),
    baseline.changes.length > 0 && table(["Time", "", ">Baseline", ">This run", "", ">Of the run", ""], baseline.changes.map(row)),
    html("p.caption", "The baseline is ", html("code", baseline.recording),
      ". Changes within noise are left out. One change can show in several rows, so they do not add up."),
    baseline.notes.map((note) => html("p.caption", `Note: ${note}.`)),
  ];
}

function costSection({ cost }) {
  return [
    figures([
      [bytes(cost.bytes), "on disk"],
      ...(cost.bytes_per_call ? [[bytes(cost.bytes_per_call), "for each call and rank"]] : []),
      ...(cost.ring_bytes ? [[bytes(cost.ring_bytes), "ring of a process, at most"]] : []),
      ...(cost.agent_cpu !== null
        ? [[percent(cost.agent_cpu), "of a core for an agent"], [bytes(cost.agent_memory), "an agent's peak memory"]] : []),
    ]),
    html("p.caption", `${cost.losses[0].toUpperCase()}${cost.losses.slice(1)}.`),
  ];
}
