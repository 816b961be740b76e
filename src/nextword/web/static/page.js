// Loads the list of models, and shows one view at a time.

import { $, access, ask, latest } from "./common.js";
import { startModel } from "./model.js";
import { startTranslate } from "./translate.js";
import { startWrite } from "./write.js";

function start(models) {
  const named = (task) => Object.keys(models).filter((name) => models[name].task === task);
  const [writers, translators] = [named("language model"), named("translator")];
  const views = new Map();
  if (writers.length) views.set("#write", startWrite(writers, models));
  if (translators.length) views.set("#translate", startTranslate(translators));
  views.set("#model", startModel(models));

  function show() {
    const current = views.has(location.hash) ? location.hash : [...views.keys()][0];
    for (const id of views.keys()) {
      const link = $(`nav a[href="${id}"]`);
      link.hidden = false;
      link.ariaCurrent = id === current ? "page" : null;
      $(id).hidden = id !== current;
    }
    scrollTo(0, 0);
    views.get(current)();
  }
  addEventListener("hashchange", show);
  show();
}

const open = latest(async (signal) => {
  try {
    start(await ask("api/models", undefined, signal));
    $("#key").hidden = true;
  } catch (error) {
    $("#key").hidden = error.status !== 401;
    if (error.status !== 401 || access.key) throw error;
  }
});

$("#key").addEventListener("submit", (event) => {
  event.preventDefault();
  access.key = event.target.elements.key.value;
  open();
});
open();
