// The labeller, with the server as its store.
const store = {
  answers: new Map(),
  done: 0,
  next: () => state.asks[0] && withSources(state.asks[0]),
  set: ({ id, purpose }, label) => change("answers", { row: id, label, purpose }),
  ending: () => ["Every image has an answer", "Results shows how good the model is."],
};
const labeller = new Labeller(store);
let fetchedAhead = [];

listeners.push((changed) => {
  store.answers = new Map(state.answers.map(({ label, ...image }) => [image.id, { image: withSources(image), label }]));
  store.done = state.done;
  if (changed("choices")) {
    labeller.offer(state.choices.classes, state.choices.others);
    labeller.forget();
  }
  labeller.show();
  if (changed("asks")) fetchedAhead = state.asks.map((image) => element("img", { src: withSources(image).src }));
});
