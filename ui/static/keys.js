// Decides whether a key may act, and then clicks the button that shows it.
if (!window.grayzoneKeys) {
  window.grayzoneKeys = true;
  // Nobody reads a case faster, so an earlier key was meant for another.
  const SEEN_AFTER = 250;
  // A letter that is no shortcut is typing that has missed its box, and so are those that follow.
  const TYPING_LASTS = 700;
  // A key that is held back until a label has landed must not act long afterwards.
  const WAITS_AT_MOST = 10000;
  const REASON = ".st-key-reason input", LATE_REASON = ".st-key-late-text input";
  const UNDO = '[class*="st-key-undo-"] button';
  const find = (selector) => document.querySelector(selector);
  const isBox = (element) => element.matches?.("input:not([type=checkbox]), textarea");
  const drawn = () => find("#drawn")?.dataset;
  const body = document.body.dataset;
  let shown, shownAt = 0, actedOn, labelling = false, typedAt = -Infinity, box, whenDrawn;

  const waiting = () => actedOn !== undefined && (drawn()?.draw ?? actedOn) === actedOn;
  const seen = () => !waiting() && !document.hidden && performance.now() - shownAt >= SEEN_AFTER;
  const mark = () => { body.seen = Boolean(drawn()) && seen(); };
  const later = (selector) => {
    const asked = performance.now();
    whenDrawn = () => performance.now() - asked < WAITS_AT_MOST && find(selector)?.click();
  };

  function look() {
    if (drawn()?.case !== shown) {
      // A page's first case replaces none that a key could have been meant for.
      const first = shown === undefined && actedOn === undefined;
      [shown, shownAt] = [drawn()?.case, first ? -Infinity : performance.now()];
      setTimeout(mark, SEEN_AFTER + 5);
    }
    if (whenDrawn && !waiting()) {
      setTimeout(whenDrawn, 50);
      whenDrawn = undefined;
    }
    const note = find(".st-key-missing input:not([data-focused])");
    if (note) setTimeout(() => note.focus(), 100);
    note?.setAttribute("data-focused", "");
    mark();
  }
  new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
  look();
  document.addEventListener("visibilitychange", mark);

  function sayIgnored() {
    body.refused = true;
    clearTimeout(sayIgnored.timer);
    sayIgnored.timer = setTimeout(() => delete body.refused, 2000);
  }

  function buttonFor(event) {
    // In another script, a key counts as the Latin letter in its place.
    const key = event.key > "\x7f" ? event.code.replace("Key", "") : event.key.toUpperCase();
    if (event.shiftKey && /\D/.test(key)) return undefined;
    const shortcuts = [...document.querySelectorAll("button kbd")];
    return shortcuts.find((kbd) => kbd.textContent === key)?.closest("button");
  }

  function inBox(event) {
    const ours = event.target.closest(".st-key-controls, .st-key-late, .st-key-filter");
    if (!ours || event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    if (event.key === "Enter" && event.target.matches(LATE_REASON) && waiting()) {
      // The label must have landed, or the reason would go to the one before.
      event.preventDefault();
      event.stopImmediatePropagation();
      later(".st-key-late-add button");
    }
    setTimeout(() => { event.target.blur(); box = undefined; });
  }

  function outsideBox(event) {
    const { key } = event;
    if (["Enter", "Escape"].includes(key)) box = undefined;
    if (key?.length !== 1 || key === " " || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!find(".st-key-late")) return;
    // Streamlit's own shortcuts would act without these checks.
    event.stopImmediatePropagation();
    // A held key would label case after case unseen, and so would one behind a dialog.
    if (event.repeat || find('[role="dialog"]')) return;
    if ("/?".includes(key)) {
      const late = key === "?" || (labelling && !seen()) || !find(REASON);
      event.preventDefault();
      const wanted = find(late ? LATE_REASON : REASON);
      if (!wanted) typedAt = performance.now();
      return wanted?.focus();
    }
    const typing = (box && !box.isConnected) || performance.now() - typedAt < TYPING_LASTS;
    const button = buttonFor(event);
    if (typing || !button) {
      typedAt = performance.now();
      if (typing) sayIgnored();
    } else if (button.matches(UNDO)) {
      if (waiting()) later(UNDO);
      else button.click();
    } else if (seen()) {
      button.click();
    } else {
      sayIgnored();
    }
  }

  window.addEventListener("keydown", (e) => (isBox(e.target) ? inBox : outsideBox)(e), true);
  // If a redraw takes this box away, what is typed on must not run as shortcuts.
  window.addEventListener("focusin", (event) => {
    box = event.target.matches?.(`${REASON}, ${LATE_REASON}`) ? event.target : undefined;
  });
  window.addEventListener("pointerdown", (event) => { if (event.target !== box) box = undefined; }, true);
  window.addEventListener("click", (event) => {
    const pressed = (name) => event.target.closest(`[class*="st-key-${name}-"] button:enabled`);
    if (pressed("verdict") || pressed("skip") || pressed("undo")) {
      [actedOn, labelling] = [drawn()?.draw, Boolean(pressed("verdict"))];
      mark();
    }
  }, true);
}
