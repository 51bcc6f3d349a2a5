// A profile's name, where it was taken, and its headline figures.

function summaryView(report) {
  const { profile } = report;
  const { machine, total_seconds: total } = profile;
  const inputs = [...new Set(profile.inputs.map(format.tensor))].slice(0, 3);
  const where = [machine.name, machine.target, machine.address, ...inputs];
  const figure = (value, label) => html("div", null, html("dt", null, label), html("dd", null, value));
  const operations = sum(report.kernels.map((kernel) => kernel.operations));
  const most = profile.projections.at(-1);
  const runs = profile.runs > 1 ? `, typical of ${profile.runs}` : "";
  return html(
    "section",
    { class: "summary", "aria-label": "Summary" },
    html(
      "div",
      { class: "identity" },
      html("h1", null, report.letter && html("span", { class: "letter" }, report.letter), profile.name),
      html("p", null, where.filter(Boolean).join(" · ")),
    ),
    html(
      "dl",
      null,
      figure(format.time(total), `on ${format.count(profile.threads, "thread")}${runs}`),
      profile.subject === "flow" && figure(significant(ratio(profile.items, total)), "frames a second"),
      figure(
        format.time(profile.critical_seconds),
        `critical path, ${report.criticalPath.length} of ${format.count(report.kernels.length, report.noun)}`,
      ),
      operations && figure(format.rate(ratio(operations, total)), `for ${format.operations(operations)}`),
      profile.arena_bytes && figure(format.bytes(profile.arena_bytes), "arena"),
      most && figure(format.times(most.speedup), `projected on ${format.count(most.cores, "core")}`),
    ),
  );
}
