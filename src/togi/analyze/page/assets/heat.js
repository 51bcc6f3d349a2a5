// Colours kernels by a measure. The hotter colour is always the worse.

const HEAT_STEPS = 8;

// Each gives a kernel's heat from 0 to 1, or null if it has none, and the words for the scale's two ends.
function heatMeasures(report) {
  const { threads } = report.profile;
  const measures = {
    time: {
      label: "Time",
      ends: ["0", format.time(report.longest)],
      // The root keeps one long kernel from making all the others look alike.
      of: (kernel) => (kernel.calls ? Math.sqrt(ratio(kernel.seconds, report.longest)) : null),
    },
  };
  if (threads > 1) {
    measures.threads = {
      label: "Threads at work",
      ends: [String(threads), "1"],
      of: (kernel) => (kernel.calls ? (threads - kernel.concurrency) / (threads - 1) : null),
    };
  }
  if (report.kernels.some((kernel) => kernel.efficiency != null)) {
    measures.roofline = {
      label: "Share of roofline",
      ends: ["100%", "0"],
      of: (kernel) => (kernel.efficiency == null ? null : 1 - kernel.efficiency),
    };
  }
  return measures;
}

function heatStep(heat) {
  return heat == null ? "none" : clamp(Math.floor(heat * HEAT_STEPS), 0, HEAT_STEPS - 1);
}

// A menu of measures with its legend, and `paint`, which colours the marks in `view` by the chosen one.
function heatControl(report, view, preferred) {
  const measures = heatMeasures(report);
  const options = Object.entries(measures).map(([value, { label }]) => html("option", { value }, label));
  const menu = html("select", { class: "control", "aria-label": "Colour by", change: paint }, options);
  if (preferred in measures) menu.value = preferred;
  const legend = html("span", { class: "key" });

  function paint() {
    const { ends, of } = measures[menu.value];
    const steps = upTo(HEAT_STEPS).map((step) => html("i", { "data-heat": step }));
    setChildren(legend, ends[0], html("span", { class: "ramp" }, steps), ends[1]);
    for (const mark of view.querySelectorAll("[data-kernel]")) {
      mark.dataset.heat = heatStep(of(report.kernels[mark.dataset.kernel]));
    }
  }

  return { tools: [menu, legend], paint };
}
