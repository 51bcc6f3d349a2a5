// The findings, costliest first. A click on one picks out its kernels in every view.

function findingsView(report) {
  const { findings, notes, total_seconds: total } = report.profile;
  const toggles = [];
  const pickOut = (toggle, kernels) => {
    for (const other of toggles) other.ariaPressed = other === toggle;
    report.filter("finding", kernels);
  };
  addEventListener("clear", () => pickOut(null, null));

  const entry = (finding) => {
    const kernels = finding.kernels.map((name) => report.byName.get(name));
    const click = () => (toggle.ariaPressed === "true" ? pickOut(null, null) : pickOut(toggle, kernels));
    const toggle = html("button", { "aria-pressed": false, title: `Pick out these ${report.noun}s`, click });
    toggle.disabled = !kernels.length;
    toggles.push(toggle);
    const share = ratio(finding.seconds_lost, total);
    return html(
      "li",
      { class: "finding" },
      html("h3", null, setChildren(toggle, withCode(finding.title))),
      html(
        "p",
        { class: "cost" },
        bar(share),
        `${format.time(finding.seconds_lost)} lost, ${format.percent(share)}`,
      ),
      html("p", null, withCode(finding.detail)),
      html("p", { class: "next" }, html("strong", null, "Next: "), withCode(finding.next_step)),
      abridged(
        kernels.map((kernel) => kernelButton(report, kernel)),
        3,
        { class: "chips" },
      ),
    );
  };

  const list = findings.length ? html("ol", null, findings.map(entry)) : note("Nothing stands out.");
  return card(
    "findings",
    "Findings",
    null,
    html(
      "div",
      { class: "scroller" },
      list,
      notes.map((text) => note(withCode(text))),
    ),
  );
}

function withCode(sentence) {
  return sentence.split("`").map((part, n) => (n % 2 ? html("code", null, part) : part));
}
