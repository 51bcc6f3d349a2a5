// Puts the views on the page.

function main() {
  const { sides, pairs } = JSON.parse(document.getElementById("data").textContent);
  const comparing = sides.length > 1;
  const reports = sides.map((side, n) => new Report(side, comparing ? "AB"[n] : ""));
  // Two profiles are coloured and timed to the same scale.
  for (const scale of ["longest", "duration"]) {
    const shared = largest(reports.map((report) => report[scale]));
    for (const report of reports) report[scale] = shared;
  }

  const brand = html("span", { class: "brand" }, html("strong", null, "togi"), " profile");
  const bar = html("header", { class: "top" }, brand, searchView(reports), themeSwitch());
  const content = comparing ? sideBySide(reports, pairs) : alone(reports[0]);
  document.body.append(bar, content, detailsView(reports), tooltip);
  document.body.classList.toggle("comparing", comparing);

  // Escape closes the details, and then clears the search and the chosen finding.
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    const report = reports.find((each) => each.selected);
    if (report) report.select(null);
    else dispatchEvent(new Event("clear"));
  });
}

// A flow has no arena and no roofline of its own.
function viewsOf(reports) {
  const ofModels = reports.some((report) => report.profile.subject === "model")
    ? [rooflineView, arenaView]
    : [];
  return [graphView, timelineView, kernelsView, treemapView, ...ofModels, scalingView];
}

function alone(report) {
  return html(
    "main",
    null,
    [summaryView, findingsView, ...viewsOf([report])].map((view) => view(report)),
  );
}

function sideBySide(reports, pairs) {
  const both = (view) =>
    reports.map((report) => {
      const element = view(report);
      element.querySelector("h2")?.prepend(html("span", { class: "letter" }, report.letter));
      element.ariaLabel += ` of ${report.letter}`;
      return element;
    });
  return html(
    "main",
    null,
    both(summaryView),
    comparisonView(reports, pairs),
    [findingsView, ...viewsOf(reports)].map(both),
  );
}
