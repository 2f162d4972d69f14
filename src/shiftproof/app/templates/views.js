// Which view is open, and the figures.
const VIEWS = { label: "labeller", results: "results-view", review: "review-view", ship: "ship-view" };

function showView() {
  const [wanted, group] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(VIEWS, wanted) ? wanted : "label";
  const shown = name === "label" || state.solved ? VIEWS[name] : "waiting";
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== shown;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (shown === VIEWS.review) showGallery(group);
}

// The server has escaped the users' text in these.
async function showFigures() {
  const figures = await request("figures").catch(() => null);
  if (figures?.solved !== state.solved) return;
  const focused = byId("results-view").contains(document.activeElement) && document.activeElement.hash;
  for (const id of ["score", "results-view", "trade"]) byId(id).innerHTML = figures[id];
  [...byId("results-view").querySelectorAll("a")].find(({ hash }) => hash === focused)?.focus({ preventScroll: true });
  showTrade();
}

listeners.push((changed) => {
  byId("activity").textContent = byId("waiting-for").textContent = state.activity;
  if (!changed("solved")) return;
  showView();
  if (state.solved) showFigures();
});
addEventListener("hashchange", showView);
follow();
