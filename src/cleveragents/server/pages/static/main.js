import { watchChange } from "./change.js";
import { watchForms } from "./forms.js";
import { watchKeys } from "./keys.js";
import { watchPlans } from "./live.js";
import { enter } from "./sign-in.js";

await enter();
watchChange();
watchForms();
watchKeys();
watchPlans();
