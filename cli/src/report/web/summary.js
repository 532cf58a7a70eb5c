// How the job ended, what it ran on, and its messages.

function diagnosticParts({ severity, code, message, hint }) {
  return [
    html("b", {}, `${words(severity, "SEVERITY_")}[${code}]`),
    ` ${message}`,
    hint ? html("span", { class: "help" }, `help: ${hint}`) : null,
  ];
}

const severityClass = ({ severity }) => words(severity, "SEVERITY_");

function showSummary() {
  const name = job.sources[0]?.name ?? "cufo report";
  const outcome = words(result.outcome, "OUTCOME_");
  document.title = `${name}: ${outcome}`;
  byId("title").textContent = name;
  byId("outcome").textContent = result.exitStatus ? `${outcome}, exit status ${result.exitStatus}` : outcome;
  byId("outcome").className = result.outcome === "OUTCOME_SUCCEEDED" ? "good" : "bad";

  const { device } = result;
  document.body.classList.toggle("is-emulated", Boolean(device?.emulated));
  const caveat = device?.emulated ? ": its times are emulated, and say nothing about a GPU" : "";
  const run = result.stages.find(({ stage }) => stage === "STAGE_RUN");
  const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
  const facts = [
    ["Device", device && `${device.name} (sm_${device.sm}, ${size(device.memoryBytes)})${caveat}`],
    ["NVRTC", result.toolkit],
    ["Run", run && duration(run.seconds)],
    ["Launches", device && count(sum(launchSites, "launches"))],
    ["Copied", transferSites.length && size(sum(transferSites, "bytes"))],
    ["Files written", result.outputFiles.length && count(result.outputFiles.length)],
  ];
  const fact = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  setChildren(byId("facts"), facts.filter(([, value]) => value).map(fact));

  const isError = (diagnostic) => diagnostic.severity === "SEVERITY_ERROR";
  setChildren(byId("messages"), [
    result.message ? html("li", { class: "message error" }, result.message) : null,
    result.diagnostics
      .toSorted((a, b) => isError(b) - isError(a))
      .map((it) => html("li", { class: `message ${severityClass(it)}` }, placeLink(it.location), diagnosticParts(it))),
    result.outputWarnings.map((warning) => html("li", { class: "message warning" }, warning)),
  ]);
}

