// What every part of a page uses. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const CRISP_SIDE = 128;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (properties, ...children) => element("button", { type: "button", ...properties }, ...children);

// A long name may break after an underscore.
const breakable = (name) => (name.match(/[^_]*_+|[^_]+/g) ?? []).flatMap((word) => [word, element("wbr")]);

// Show pictures over the whole window. A click on one zooms in on that spot.
function enlarge(title, sources) {
  byId("viewer-title").textContent = title;
  byId("viewer-pictures").replaceChildren(...sources.map(zoomable));
  byId("viewer").showModal();
  byId("viewer-pictures").firstChild.focus();
}

function zoomable(src) {
  const picture = element("img", { src, alt: "" });
  const frame = element("div", { className: "zoomable", tabIndex: 0, role: "button", ariaLabel: "Zoom" }, picture);
  const zoom = (x, y) => {
    const fit = Math.min(frame.clientWidth / picture.naturalWidth, frame.clientHeight / picture.naturalHeight);
    frame.style.setProperty("--zoom", Math.max(2.5, 1 / fit));
    frame.classList.toggle("zoomed");
    frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
  };
  picture.onclick = (event) => zoom(event.offsetX / picture.clientWidth, event.offsetY / picture.clientHeight);
  onKeys(frame, ({ key }) => key === "Enter" && (() => zoom(0.5, 0.5)));
  return frame;
}

// Run the action that `actionOf` finds for a key, but only once however long the key is held.
function onKeys(target, actionOf) {
  target.addEventListener("keydown", (event) => {
    const action = event.isComposing || event.defaultPrevented ? null : actionOf(event);
    if (action || (event.repeat && event.key === "Enter")) event.preventDefault();
    if (action && (!event.repeat || event.key.startsWith("Arrow"))) action();
  });
}

for (const close of document.querySelectorAll("dialog .close")) close.onclick = () => close.closest("dialog").close();

// The event does not bubble, so it is caught on its way down.
document.addEventListener("load", ({ target }) => {
  target.classList?.toggle("crisp", Math.max(target.naturalWidth, target.naturalHeight) <= CRISP_SIDE);
}, true);
