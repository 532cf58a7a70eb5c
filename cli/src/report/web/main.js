// Fills the page, and keeps the header's lists equal to the choice.

function showChoices() {
  const lists = {
    kernel: [result.kernels, (kernel) => kernel.name],
    form: [job.assemblies.length && result.kernels.length ? FORMS : [], (form) => words(form, "KERNEL_FORM_")],
    target: [job.assemblies.length ? result.targets : [], (target) => `sm_${target}`],
  };
  for (const [name, [items, label]] of Object.entries(lists)) {
    offer(byId(name), items.map(label), (index) => choose({ [name]: items[index] }));
    const follow = () => (byId(name).selectedIndex = items.indexOf(choice[name]));
    follow();
    when("choice", follow);
  }
}

showSummary();
showChoices();
showKernels();
showOccupancy();
when("choice", showOccupancy);
showTimeline();
showSites();
showCode();
