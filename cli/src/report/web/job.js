// The job's data, and what the user has chosen of it. The views know each other only through this file.

const job = JSON.parse(byId("job").textContent);
const { result } = job;
const launchSites = result.timings?.launchSites ?? [];
const transferSites = result.timings?.transferSites ?? [];
const FORMS = ["KERNEL_FORM_TUNED", "KERNEL_FORM_GENERAL"];

/** The target that ran, or else the newest. */
const mainTarget = Math.max(
  0,
  ...result.targets.filter((target) => !result.device || result.device.emulated || target <= result.device.sm),
);

const choice = {
  kernel: result.kernels.reduce((best, it) => (it.totalSeconds > best.totalSeconds ? it : best), result.kernels[0]),
  form: FORMS[0],
  target: mainTarget,
};

const happenings = new EventTarget();
const tell = (name, detail) => happenings.dispatchEvent(new CustomEvent(name, { detail }));
const when = (name, listener) => happenings.addEventListener(name, (event) => listener(event.detail));

function choose(change) {
  Object.assign(choice, change);
  tell("choice", change);
}

const resourcesOf = (kernel) => kernel?.resources.find((it) => it.target === choice.target && it.form === choice.form);

const sourceIndices = new Map(job.sources.map((source, index) => [source.name, index]));
const sourceLine = ({ file, line }) => job.sources[sourceIndices.get(file)]?.lines[line - 1];

const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);
const isCuda = (file) => job.cuda !== null && !sourceIndices.has(file) && lastPart(file) === lastPart(job.cuda.name);

/** A location, which leads to its line if the page has the file. */
function placeLink(location) {
  if (!location) return null;
  if (!sourceIndices.has(location.file) && !isCuda(location.file)) return placeName(location);
  return html("button", { class: "link", click: () => tell("visit", location) }, placeName(location));
}

/** The kernels that took longest get colours of their own. */
const KERNEL_COLOURS = 8;
const kernelColours = new Map(
  result.kernels
    .toSorted((a, b) => b.totalSeconds - a.totalSeconds)
    .slice(0, KERNEL_COLOURS)
    .map((kernel, rank) => [kernel.name, `kernel-${rank}`]),
);
const kernelColour = (name) => kernelColours.get(name) ?? "kernel-other";

