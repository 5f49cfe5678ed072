// Uses the dashboard of the shop example as a person would, while the shop's jobs keep arriving.
// `.ci/dashboard` runs this.

require("./form.cjs");
require("./buttons.cjs");
require("./one_at_a_time.cjs");
require("./live.cjs");
require("./stillness.cjs");
require("./looks.cjs");
