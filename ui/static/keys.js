if (!window.grayzoneKeys) {
  window.grayzoneKeys = true;
  const reasonBox = () => document.querySelector('[class*="st-key-reason-"] input');
  window.addEventListener("keydown", (event) => {
    const typing = event.target.matches?.("input:not([type=checkbox]), textarea");
    const inDialog = document.querySelector('[role="dialog"]');
    if (typing) {
      const onQueue = event.target.closest('[class*="st-key-reason-"], .st-key-filter');
      if (onQueue && ["Enter", "Escape"].includes(event.key)) {
        setTimeout(() => event.target.blur());
      }
    } else if (event.key.length === 1 && (event.repeat || inDialog)) {
      // A held key would label case after case unseen, and so would one behind a dialog.
      event.stopImmediatePropagation();
    } else if (event.key === "/" && reasonBox()) {
      event.preventDefault();
      reasonBox().focus();
    }
  }, true);
  // Shortcuts are silent while a tick box has the focus.
  window.addEventListener("click", (event) => {
    if (event.detail && event.target.closest('[class*="st-key-together-"]')) {
      setTimeout(() => document.activeElement.blur());
    }
  }, true);
}
