// The field beside the model's guesses, and one image of it at full size.
const TILES_AT_ONCE = 60;
const gallery = { group: "", most: TILES_AT_ONCE, images: [], at: 0, asked: 0 };

const sureness = ({ confidence, abstains }) => `${percent(confidence)}${abstains ? ", abstains" : " sure"}`;

async function showGallery(group = gallery.group) {
  if (group !== gallery.group) Object.assign(gallery, { group, most: TILES_AT_ONCE });
  const turn = ++gallery.asked;
  const found = await request(`review?group=${group}&most=${gallery.most}`).catch((error) => complain(error.message));
  // The images must not move while one of them is open.
  if (!found || turn !== gallery.asked || byId("inspect").open) return;
  byId("group").replaceChildren(...found.groups.map(({ key, title, count }) => new Option(`${title} (${count})`, key)));
  byId("group").value = gallery.group = found.group;
  byId("about-group").textContent = found.about;
  byId("more").hidden = !found.more;
  const focused = [...byId("gallery").children].indexOf(document.activeElement);
  gallery.images = found.images.map(withSources);
  byId("gallery").replaceChildren(...gallery.images.map(tile));
  byId("gallery").children[Math.min(focused, found.images.length - 1)]?.focus({ preventScroll: true });
}

function tile(image, at) {
  const differs = image.label !== null && image.label !== image.guess;
  return button(
    { className: differs ? "tile differs" : "tile", title: image.name, onclick: () => inspect(at) },
    element("img", { alt: "", loading: "lazy", src: image.small }),
    element("b", {}, ...breakable(image.guess)),
    element("small", {}, sureness(image)),
    element("span", {}, ...breakable(image.label === null ? "" : `Label: ${image.label}`)),
  );
}

function inspect(at) {
  const image = gallery.images[at];
  if (!image) return;
  gallery.at = at;
  const frame = zoomable(image.src);
  byId("inspect-title").textContent = image.name;
  byId("inspected").replaceChildren(frame);
  byId("verdict").textContent = `Guess: ${image.guess} (${sureness(image)}). ${image.label === null ? "No label" : `Label: ${image.label}`}.`;
  corrector.reset([], image.label);
  if (!byId("inspect").open) byId("inspect").showModal();
  if (!document.activeElement.closest(".actions")) frame.focus();
  byId("heat").classList.toggle("busy", byId("heat").ariaPressed === "true");
  if (byId("heat").ariaPressed !== "true") return;
  const heated = element("img", { src: `heatmaps/${image.id}?solved=${state.solved}` });
  heated.decode().then(
    () => (frame.firstChild.src = heated.src),
    () => frame.isConnected && byId("verdict").append(" There is no heat map for this image."),
  ).finally(() => frame.isConnected && byId("heat").classList.remove("busy"));
}

const corrector = new Picker(byId("correct"), async (label) => {
  const { at } = gallery;
  const tell = (reason) => reason && (byId("verdict").textContent = reason);
  if (!(await change("answers", { row: gallery.images[at].id, label, purpose: "review" }, tell))) return;
  gallery.images[at].label = label;
  if (byId("inspect").open) inspect(gallery.at);
});

function toggleHeat() {
  byId("heat").ariaPressed = String(byId("heat").ariaPressed !== "true");
  inspect(gallery.at);
}

byId("heat").onclick = toggleHeat;
byId("previous").onclick = () => inspect(gallery.at - 1);
byId("next").onclick = () => inspect(gallery.at + 1);
onKeys(byId("inspect"), (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !corrector.search.value && !event.target.matches(".zoomed")) return () => inspect(gallery.at + step);
  return corrector.actionOf(event, { h: toggleHeat });
});
byId("inspect").onclose = () => {
  byId("gallery").children[gallery.at]?.focus();
  showGallery();
};
byId("group").onchange = () => (location.hash = `review/${byId("group").value}`);
byId("more").onclick = () => {
  gallery.most += TILES_AT_ONCE;
  showGallery();
};

listeners.push((changed) => {
  if (changed("choices")) corrector.offer(state.choices.classes, state.choices.others);
});
