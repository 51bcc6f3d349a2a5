// One profile, and the state that links its views: what is selected, hovered and picked out.

class Report {
  selected = null;
  hovered = null;
  // The kernels that do the selected one's work, when that one is in the other profile.
  counterparts = new Set();
  #filters = new Map();
  #listeners = [];

  constructor({ profile, graph }, letter) {
    Object.assign(this, { profile, graph, letter });
    this.noun = profile.subject === "flow" ? "node" : "kernel";
    this.kernels = profile.kernels.map((kernel, index) => describeKernel(kernel, index, profile));
    this.byName = new Map(this.kernels.map((kernel) => [kernel.name, kernel]));
    this.criticalPath = profile.critical_path.map((name) => this.byName.get(name));
    for (const kernel of this.criticalPath) kernel.critical = true;
    this.longest = largest(this.kernels.map((kernel) => kernel.seconds));
    this.duration =
      largest(
        profile.events.map((event) => event.end),
        profile.total_seconds,
      ) || 1e-9;
  }

  // A listener hears "selection", "hover" or "filter", and the view that caused it.
  listen(listener) {
    this.#listeners.push(listener);
  }

  select(kernel, origin, counterparts = []) {
    this.selected = kernel;
    this.counterparts = new Set(counterparts);
    this.#announce("selection", origin);
  }

  hover(kernel) {
    if (kernel === this.hovered) return;
    this.hovered = kernel;
    this.#announce("hover");
  }

  // Fades every kernel but these, until the same `cause` gives null.
  filter(cause, kernels) {
    if (kernels) this.#filters.set(cause, new Set(kernels));
    else if (!this.#filters.delete(cause)) return;
    this.#announce("filter", cause);
  }

  passes(kernel, cause) {
    return this.#filters.get(cause)?.has(kernel) ?? true;
  }

  isFaded(kernel, ignoredCause) {
    for (const [cause, kernels] of this.#filters)
      if (cause !== ignoredCause && !kernels.has(kernel)) return true;
    return false;
  }

  isSelected(kernel) {
    return kernel === this.selected || this.counterparts.has(kernel);
  }

  step(step) {
    this.select(stepThrough(this.kernels, this.selected?.index ?? -1, step));
  }

  #announce(change, origin) {
    for (const listener of this.#listeners) listener(change, origin);
  }
}

function describeKernel(kernel, index, profile) {
  const operators = [...new Set(kernel.nodes.map((node) => node.operator).filter(Boolean))];
  // The name mentions the operators that matter, and leaves out reshapes and the like.
  const parts = kernel.name.toLowerCase().split(/[_ ]/);
  const named = parts.flatMap((part) => operators.filter((each) => each.toLowerCase() === part));
  const ranked = [...new Set([...named, ...operators])];
  const tensors = [...kernel.inputs, ...kernel.outputs];
  const words = [kernel.name, kernel.kind, kernel.device, kernel.group, ...operators];
  words.push(...[...kernel.nodes, ...tensors].map((each) => each.name));
  const measured = kernel.serial_seconds > 0;
  return {
    ...kernel,
    index,
    operators: ranked,
    // For where there is no room for the name, which spells out shapes and tiles.
    label:
      (profile.subject === "model" && ranked.join(" ").replaceAll("Normalization", "Norm")) || kernel.name,
    critical: false,
    share: ratio(kernel.seconds, profile.total_seconds),
    rate: measured && kernel.operations ? kernel.operations / kernel.serial_seconds : null,
    efficiency: measured && kernel.roofline_seconds ? kernel.roofline_seconds / kernel.serial_seconds : null,
    searchText: words.join("\n").toLowerCase(),
  };
}
