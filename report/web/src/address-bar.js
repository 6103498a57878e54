// Keeps the part of the address after `#` up to date. Browsers refuse to change it many times a second.

const MILLISECONDS_PER_WRITE = 150;

/** @param {(address: string) => void} follow Is called when the reader changes the address. */
export function createAddressBar(follow) {
  /** @type {(() => string) | null} */
  let unwritten = null;
  let pause = 0;

  /** @type {(how: "pushState" | "replaceState", address: string) => void} */
  const put = (how, address) => {
    if (address !== location.hash.slice(1)) history[how](null, "", `#${address}`);
  };

  function flush() {
    if (unwritten) put("replaceState", unwritten());
    unwritten = null;
  }

  function flushAndPause() {
    pause = unwritten ? window.setTimeout(flushAndPause, MILLISECONDS_PER_WRITE) : 0;
    flush();
  }

  /**
   * @param {() => string} spell Gives the address, if it is still wanted when its turn comes.
   * @param {boolean} isJump The browser's Back should undo it.
   */
  function write(spell, isJump) {
    if (isJump) {
      flush();
      put("pushState", spell());
    } else {
      unwritten = spell;
      if (!pause) flushAndPause();
    }
  }

  addEventListener("hashchange", () => {
    unwritten = null;
    follow(location.hash.slice(1));
  });
  return { write, flush };
}
