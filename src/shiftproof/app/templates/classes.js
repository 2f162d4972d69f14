// Adding a class, and renaming one.
function editsClasses(form, edit, done) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [body, note] = [edit(), done()];
    if (await change("classes", body, (reason) => (byId("class-note").textContent = reason || note))) form.reset();
  };
}

byId("edit-classes").onclick = () => {
  byId("class-note").textContent = "";
  byId("class-editor").showModal();
};
editsClasses(byId("add-class"), () => ({ name: byId("added").value }), () => `Added ${byId("added").value}.`);
editsClasses(
  byId("rename-class"),
  () => ({ name: byId("new-name").value, old: byId("renamed").value }),
  () => `${byId("renamed").value} is now ${byId("new-name").value}.`,
);

listeners.push((changed) => {
  if (changed("choices")) byId("renamed").replaceChildren(...state.choices.classes.map(({ name }) => new Option(name, name)));
});
