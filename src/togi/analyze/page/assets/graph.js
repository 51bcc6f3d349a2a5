// The task graph, at the places that Graphviz chose.

const GRAPH_PADDING = 14;
const GRAPH_SCALES = { mostFitted: 1.25, most: 4, leastReadable: 0.75 };

function graphView(report) {
  const { width, height } = report.graph;
  const traced = svg("path", { class: "traced" });
  const edges = svg("svg", { width, height }, graphEdges(report), traced);
  const nodes = report.kernels.map((kernel) => graphNode(report, kernel));
  const scene = html("div", { class: "scene", "aria-hidden": true }, edges, nodes);
  const surface = html("div", { class: "surface" }, scene);
  surface.style.maxHeight = `${Math.max(height * GRAPH_SCALES.mostFitted + 2 * GRAPH_PADDING, 240)}px`;
  const camera = graphCamera(report.graph, surface, scene);
  const zoomButtons = steerable(report, surface, camera);
  const heat = heatControl(report, scene, "time");
  heat.paint();
  linked(report, surface);

  report.listen((change, origin) => {
    if (change !== "selection") return;
    const touches = ({ source, target }) =>
      [source, target].some((n) => report.isSelected(report.kernels[n]));
    traced.setAttribute("d", edgePaths(report.graph, touches));
    const kernel = report.kernels.find((each) => report.isSelected(each));
    // By the next frame but one, the surface has made room for the details.
    const reveal = () => requestAnimationFrame(() => camera.reveal(...report.graph.centres[kernel.index]));
    if (kernel && origin !== surface) requestAnimationFrame(reveal);
  });

  const hasOrder = report.graph.edges.some((edge) => edge.kind !== "data");
  const keys = [legendKey("line critical", "Critical path"), hasOrder && legendKey("line dashed", "Waits")];
  return card("graph", "Graph", [keys, heat.tools, zoomButtons], surface);
}

// For the sake of zooming: a browser lays SVG text out again at each step, and goes through every clip that
// `text-overflow` would need.
function graphNode(report, kernel) {
  const { node_width: width, node_height: height, centres } = report.graph;
  const [x, y] = centres[kernel.index];
  const elsewhere = kernel.device !== "cpu" ? kernel.device : kernel.kind === "host" ? "Python" : "";
  const shape = kernel.outputs[0]?.shape.filter((extent) => extent !== 1).join("×");
  const aside = elsewhere || (kernel.calls > 1 ? format.count(kernel.calls, "call") : (shape ?? ""));
  const classes = ["node", kernel.critical && "critical", elsewhere && "elsewhere"].filter(Boolean).join(" ");
  const style = `left: ${x - width / 2}px; top: ${y - height / 2}px; width: ${width}px; height: ${height}px`;
  return html(
    "div",
    { class: classes, "data-kernel": kernel.index, style },
    html("strong", null, fitText(kernel.label, width - 18, "600 11.5px")),
    html("span", null, kernel.calls ? format.time(kernel.seconds) : "not run"),
    html("span", null, fitText(aside, width - 66, "11px")),
  );
}

// A few long paths paint much faster than one for each edge.
function graphEdges(report) {
  const path = report.criticalPath;
  const next = new Map(path.slice(1).map((kernel, n) => [path[n].index, kernel.index]));
  return [false, true].flatMap((critical) =>
    [false, true].map((waits) => {
      const chosen = (edge) =>
        (next.get(edge.source) === edge.target) === critical && (edge.kind !== "data") === waits;
      const classes = ["edge", critical && "critical", waits && "dashed"].filter(Boolean).join(" ");
      return svg("path", { class: classes, d: edgePaths(report.graph, chosen) });
    }),
  );
}

function edgePaths(graph, chosen) {
  return graph.paths.filter((_, n) => chosen(graph.edges[n])).join("");
}

// The scene's point (x, y) is in the middle of the surface.
function graphCamera(graph, surface, scene) {
  let [width, height, x, y, scale, least] = [0, 0, 0, 0, 1, 1];
  // While it moves, the browser stretches a picture of the scene. At rest it draws a sharp one.
  const rest = whenAtRest(() => (scene.style.willChange = "auto"));

  function move(toX, toY, toScale) {
    const changed = scale !== (scale = clamp(toScale, least, GRAPH_SCALES.most));
    const within = (centre, extent, window) => {
      const reach = Math.min(extent / 2, (window / 2 - GRAPH_PADDING) / scale);
      return clamp(centre, reach, extent - reach);
    };
    [x, y] = [within(toX, graph.width, width), within(toY, graph.height, height)];
    scene.style.willChange = "transform";
    scene.style.transform = `translate(${width / 2 - x * scale}px, ${height / 2 - y * scale}px) scale(${scale})`;
    rest();
    return changed;
  }

  whenSized(surface, (...size) => {
    const fitted = scale === least;
    [width, height] = size;
    const room = [(width - 2 * GRAPH_PADDING) / graph.width, (height - 2 * GRAPH_PADDING) / graph.height];
    least = Math.min(...room, GRAPH_SCALES.mostFitted);
    move(x, y, fitted ? least : scale);
  });

  return {
    fit: () => move(x, y, least),
    pan: (dx, dy) => move(x - dx / scale, y - dy / scale, scale),
    zoom(factor, atX = width / 2, atY = height / 2) {
      const next = clamp(scale * factor, least, GRAPH_SCALES.most);
      const shift = 1 / scale - 1 / next;
      return move(x + (atX - width / 2) * shift, y + (atY - height / 2) * shift, next);
    },
    reveal(atX, atY) {
      const inView =
        (Math.abs(atX - x) + graph.node_width / 2) * scale < width / 2 &&
        (Math.abs(atY - y) + graph.node_height / 2) * scale < height / 2;
      if (scale < GRAPH_SCALES.leastReadable) move(atX, atY, 1);
      else if (!inView) move(atX, atY, scale);
    },
  };
}
