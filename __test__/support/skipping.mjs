/**
 * Whether tests that need another program must skip, as they always do in the quick tier. Elsewhere a missing program is
 * announced, or is an error if `TOOLBAY_NO_SKIP` is set.
 * @param {() => unknown} isThere
 * @param {string} absence What to say if it isn't.
 */
export function skipsWithout(isThere, absence) {
  if (process.env.TOOLBAY_QUICK) return true;
  if (isThere()) return false;
  if (process.env.TOOLBAY_NO_SKIP) throw new Error(absence);
  process.stderr.write(`\nSKIPPING TESTS: ${absence}\n`);
  return true;
}
