// The source, the CUDA and the PTX side by side. Picking a line in one marks what belongs to it in the others.

function once(make) {
  let made;
  return () => (made ??= make());
}

/** By line. Those of the whole file, or of a line that is not shown, are at 0. */
function diagnosticsIn(isFile, rows) {
  const own = result.diagnostics.filter(({ location }) => location && isFile(location.file));
  const shown = new Set(own.length ? rows.map((row) => row.number) : []);
  return Map.groupBy(own, ({ location }) => (shown.has(location.line) ? location.line : 0));
}

/** What each line of a file launched or copied, and how long that took. */
function remarksIn(file) {
  const sites = [...launchSites, ...transferSites].filter((site) => site.location?.file === file);
  const remark = (sites) => {
    const sum = (field) => sites.reduce((total, site) => total + (site[field] ?? 0), 0);
    const launches = sum("launches") && counted(sum("launches"), "launch", "launches");
    const copies = sum("transfers") && `${size(sum("bytes"))} copied`;
    const about = sum("estimatedLaunches") ? "about " : "";
    const time = sum("totalSeconds") && about + duration(sum("totalSeconds")) + (result.device?.emulated ? " emulated" : "");
    return [launches, copies, time].filter(Boolean).join(", ");
  };
  return new Map([...Map.groupBy(sites, (site) => site.location.line)].map(([line, sites]) => [line, remark(sites)]));
}

/** A row's `file` and `line` are those of the source, and its `cudaLine` is known only for edited CUDA. 0 is none. */
const generatedRows = (rows) =>
  rows.map(([number, text, file, line, cudaLine]) => ({ number, text, file, line, cudaLine, isLinked: line + cudaLine > 0 }));

function cudaListing() {
  const rows = generatedRows(job.cuda.rows).map((row) => ({ ...row, cudaLine: row.number }));
  return { rows, syntax: SYNTAX.cuda, diagnostics: diagnosticsIn(isCuda, rows) };
}

function assemblyListing({ rows: packed, functions }) {
  const rows = generatedRows(packed);
  const hasCudaLines = rows.some((row) => row.cudaLine);
  return { rows, functions, hasCudaLines, syntax: SYNTAX.assembly, diagnostics: new Map() };
}

function sourceListing({ name, lines }, file) {
  const linked = new Set(job.cuda?.rows.filter((row) => row[2] === file).map((row) => row[3]));
  const rows = lines.map((text, at) => ({ number: at + 1, text, file, line: at + 1, isLinked: linked.has(at + 1) }));
  const diagnostics = diagnosticsIn((it) => it === name, rows);
  return { rows, syntax: syntaxOf(name), diagnostics, remarks: remarksIn(name) };
}

function showCode() {
  if (job.sources.length === 0) return;
  byId("code").hidden = false;
  const sourceListings = job.sources.map((source, file) => once(() => sourceListing(source, file)));
  const assemblyListings = job.assemblies.map((assembly) => once(() => assemblyListing(assembly)));
  const languages = [...new Set(job.assemblies.map((assembly) => assembly.language))];
  const kernelForms = new Map(result.kernels.flatMap((it) => it.resources.map(({ symbol, form }) => [symbol, form])));

  const source = new Pane(byId("source"), "Source", pick);
  const cuda = job.cuda && new Pane(byId("cuda"), "CUDA", pick);
  const assembly = languages.length ? new Pane(byId("assembly"), "PTX", pick) : null;
  byId("cuda").hidden = !cuda;
  byId("assembly").hidden = !assembly;
  let picked = { file: 0, line: 0 };

  function showFile(file) {
    byId("file").selectedIndex = file;
    source.show(sourceListings[file]());
  }

  function showAssembly() {
    const language = languages[byId("language").selectedIndex];
    const index = job.assemblies.findIndex((it) => it.language === language && it.target === choice.target);
    byId("assembly").querySelector("h2").textContent = language;
    assembly.show(index < 0 ? assemblyListing({ rows: [], functions: [] }) : assemblyListings[index]());
  }

  /** Marks what belongs to a row in every pane, and scrolls to it in all but the one that it came `from`. */
  function pick(row, from) {
    picked = row;
    const sameLine = (other) => row.line > 0 && other.line === row.line && other.file === row.file;
    const isExact = row.cudaLine > 0 && (assembly?.listing.hasCudaLines || row.line === 0);
    const belongs = isExact ? (other) => other.cudaLine === row.cudaLine : sameLine;
    if (row.line > 0) showFile(row.file);
    source.mark(sameLine);
    source.status.textContent = row.line > 0 ? `line ${row.line}` : "";
    cuda?.mark(belongs);
    assembly?.mark(belongs);
    for (const pane of [source, cuda]) if (pane && pane !== from) pane.moveTo(pane.marked.values().next().value);
    if (cuda) cuda.status.textContent = cuda.marked.size ? counted(cuda.marked.size, "line") : "";
    if (assembly) followInAssembly(from === assembly);
  }

  /** A line's instructions may be in several functions. The chosen kernel comes first, and then the chosen form. */
  function followInAssembly(stays) {
    const { functions } = assembly.listing;
    const symbolAt = (index) => functions.findLast(([, first]) => first <= index)?.[0];
    const bySymbol = Map.groupBy(assembly.marked, symbolAt);
    const symbols = [...bySymbol.keys()];
    const preferred = stays ? symbolAt(assembly.cursor) : resourcesOf(choice.kernel)?.symbol;
    const symbol = bySymbol.has(preferred)
      ? preferred
      : (symbols.find((symbol) => kernelForms.get(symbol) === choice.form) ?? symbols[0]);
    const rows = bySymbol.get(symbol);
    assembly.status.textContent = rows ? `${counted(rows.length, "instruction")} in ${symbol}` : "";
    if (rows && !stays) assembly.moveTo(rows[0]);
  }

  function visit({ file, line }) {
    if (isCuda(file)) {
      const row = cuda.listing.rows.find((row) => row.number >= line);
      if (row) pick(row);
    } else if (sourceIndices.has(file)) {
      showFile(sourceIndices.get(file));
      const row = source.listing.rows[line - 1];
      if (row) pick(row);
      else source.view.scrollTo(0, 0);
    }
  }

  function visitKernel() {
    if (!choice.kernel?.location) return;
    visit(choice.kernel.location);
    const symbol = resourcesOf(choice.kernel)?.symbol;
    if (assembly?.marked.size === 0) assembly.moveTo(assembly.listing.functions.find(([it]) => it === symbol)?.[1]);
  }

  function changeAssembly() {
    showAssembly();
    pick(picked);
    if (assembly.marked.size === 0) visitKernel();
  }

  offer(byId("file"), job.sources.map(({ name }) => name), (file) => {
    showFile(file);
    pick({ file, line: 0 });
  });
  offer(byId("language"), languages, changeAssembly);
  byId("language").hidden = languages.length < 2;
  when("choice", (change) => (change.kernel ? visitKernel() : changeAssembly()));
  when("visit", (location) => {
    visit(location);
    (isCuda(location.file) ? cuda : source).view.focus({ preventScroll: true });
    byId("code").scrollIntoView({ block: "nearest" });
  });

  showFile(0);
  cuda?.show(cudaListing());
  if (assembly) showAssembly();
  const error = result.diagnostics.find((it) => it.severity === "SEVERITY_ERROR" && it.location);
  if (error) visit(error.location);
  else visitKernel();
}

