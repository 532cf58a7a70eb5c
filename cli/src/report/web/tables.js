// The tables of kernels, launches, transfers and stages.

/** A column is a `head`, the `value` to sort an item by, and how to `show` it. One with no values is left out. */
const textColumn = (head, value, show = (text) => text) => ({ head, value, show, isNumber: false });
const numberColumn = (head, value, show = count) => ({ head, value, show, isNumber: true });
const placeColumn = (head) =>
  textColumn(head, (it) => it.location && placeName(it.location), (_, it) => placeLink(it.location));

/** A time that rests on a sample of the launches says so. */
const sampledTime = (seconds, { launches, estimatedLaunches }) =>
  estimatedLaunches
    ? html("span", { title: `Estimated: ${count(estimatedLaunches)} of ${count(launches)} launches were not timed` }, `about ${duration(seconds)}`)
    : duration(seconds);

/** Puts a table in a section, sorted by the column headed `sortedBy`. Gives a function that draws it again. */
function showTable(section, items, allColumns, sortedBy) {
  if (items.length === 0) return () => {};
  const collator = new Intl.Collator("en", { numeric: true });
  const columns = allColumns.filter((column) => items.some((item) => column.value(item) !== undefined));
  const body = html("tbody");
  let order = { column: columns.find(({ head }) => head === sortedBy), sign: -1 };

  const heads = columns.map((column) => {
    const click = () => {
      order = { column, sign: order.column === column ? -order.sign : column.isNumber ? -1 : 1 };
      draw();
    };
    return html("th", { class: column.isNumber ? "number" : "" }, html("button", { click }, column.head));
  });
  function draw() {
    const { column, sign } = order;
    const compare = column?.isNumber ? (a = 0, b = 0) => a - b : collator.compare;
    const sorted = column ? items.toSorted((a, b) => sign * compare(column.value(a), column.value(b))) : items;
    heads.forEach((head, at) => (head.ariaSort = columns[at] !== column ? null : sign < 0 ? "descending" : "ascending"));
    const cell = (item, { value, show, isNumber }) =>
      html("td", { class: isNumber ? "number" : "" }, value(item) === undefined ? "–" : show(value(item), item));
    setChildren(body, sorted.map((item) => html("tr", {}, columns.map((column) => cell(item, column)))));
  }
  draw();
  section.append(html("div", { class: "table" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)));
  section.hidden = false;
  return draw;
}

function showKernels() {
  const buttons = new Map();
  const name = (text, kernel) => {
    const ariaPressed = kernel === choice.kernel;
    const click = () => choose({ kernel });
    buttons.set(kernel, html("button", { class: "link", "aria-pressed": ariaPressed, click }, text));
    return [swatch(kernelColour(text)), buttons.get(kernel)];
  };
  const resource = (field) => (kernel) => resourcesOf(kernel)?.[field];
  const time = (seconds) => (kernel) => (kernel.totalSeconds > 0 ? seconds(kernel) : undefined);
  const launches = (number, { generalLaunches }) =>
    generalLaunches ? `${count(number)} (${count(generalLaunches)} general)` : count(number);
  const spills = (bytes) => html("span", { class: bytes ? "spills" : "" }, size(bytes));
  const columns = [
    textColumn("Kernel", (it) => it.name, name),
    placeColumn("At"),
    numberColumn("Registers", resource("registers")),
    numberColumn("Spills", resource("spillStoreBytes"), spills),
    numberColumn("Stack", resource("stackBytes"), size),
    numberColumn("Shared", resource("sharedBytes"), size),
    numberColumn("Constant", resource("constantBytes"), size),
    numberColumn("Launches", (it) => result.device && it.launches, launches),
    numberColumn("Total", time((it) => it.totalSeconds), sampledTime),
    numberColumn("Min", time((it) => it.minSeconds), duration),
    numberColumn("Max", time((it) => it.maxSeconds), duration),
  ];
  const draw = showTable(byId("kernels"), result.kernels, columns, "Total");
  when("choice", (change) => {
    if (change.form || change.target) draw();
    buttons.forEach((button, kernel) => (button.ariaPressed = kernel === choice.kernel));
  });
}

function showSites() {
  const isShared = [...launchSites, ...transferSites].some((site) => site.thread || site.device);
  const caller = isShared ? [numberColumn("Thread", (it) => it.thread), numberColumn("Device", (it) => it.device)] : [];
  const time = (seconds) => (site) => (site.timedLaunches ? seconds(site) : undefined);
  const launchColumns = [
    textColumn("Kernel", (it) => it.kernel),
    placeColumn("Launched at"),
    textColumn("In", (it) => it.procedure),
    ...caller,
    textColumn("Grid", (it) => it.grid.join("×") + (it.shapesVary ? " (shapes vary)" : "")),
    textColumn("Block", (it) => it.block.join("×")),
    numberColumn("Occupancy", (it) => it.occupancy?.fraction, percent),
    numberColumn("Launches", (it) => it.launches),
    numberColumn("Total", time((it) => it.totalSeconds), sampledTime),
    numberColumn("Average", time((it) => it.totalSeconds / (it.timedLaunches + it.estimatedLaunches)), sampledTime),
    numberColumn("Min", time((it) => it.minSeconds), duration),
    numberColumn("Max", time((it) => it.maxSeconds), duration),
  ];
  showTable(byId("launches"), launchSites, launchColumns, "Total");

  const rate = (_, site) => gigabytesPerSecond(site.bytes, site.totalSeconds);
  const transferColumns = [
    textColumn("Direction", (it) => words(it.direction, "DIRECTION_")),
    placeColumn("At"),
    textColumn("In", (it) => it.procedure),
    ...caller,
    numberColumn("Copies", (it) => it.transfers),
    numberColumn("Size", (it) => it.bytes, size),
    numberColumn("Total", (it) => it.totalSeconds, duration),
    numberColumn("GB/s", (it) => it.bytes / it.totalSeconds || 0, rate),
  ];
  showTable(byId("transfers"), transferSites, transferColumns, "Total");

  const stage = textColumn("Stage", (it) => words(it.stage, "STAGE_"));
  showTable(byId("stages"), result.stages, [stage, numberColumn("Time", (it) => it.seconds, duration)]);
}

