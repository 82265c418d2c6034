// From the members' probabilities to an answer: skinedge's vote.py, decision.py and lesion.py.
// `facts` is model.json, whose lists are by member or by class.

const NUDGE = 1e-6; // Gives an exact tie to a malignant class.

export const top = (scores) => scores.indexOf(Math.max(...scores));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const tops = (values) => values.map((value) => +(value >= Math.max(...values)));
const shares = (weights) => weights.map((weight) => weight / sum(weights));
const weighted = (rows, weights) => rows[0].map((_, c) => sum(shares(weights).map((share, r) => share * rows[r][c])));

function calibrated(scores, scale, bias) {
  const logits = Array.from(scores, (score, c) => Math.log(Math.max(score, 1e-30)) * scale + bias[c]);
  return shares(logits.map((logit) => Math.exp(logit - Math.max(...logits))));
}

function vote(members, weights, threshold, facts) {
  const { classes, malignant, ties } = facts;
  const mean = weighted(members, weights.map(() => 1)), pool = weighted(members, weights);
  // A member that is torn between classes sides with the others.
  const ballots = members.map((row) => tops(tops(row).map((chosen, c) => chosen * (1 + mean[c] + NUDGE * malignant[c]))));
  const scores = classes.map((_, c) => {
    if (facts.vote !== "max") return (facts.vote === "soft" ? mean : pool)[c] + NUDGE * malignant[c];
    const casting = ties ? Math.max(...ballots.map((ballot, m) => ballot[c] * ties[m][c])) : mean[c];
    return sum(ballots.map((ballot) => ballot[c])) + casting + 4 * NUDGE * malignant[c];
  });
  const malignancy = Math.min(sum(pool.filter((_, c) => malignant[c])), 1);
  return {
    label: classes[top(scores)],
    probabilities: pool,
    malignancy,
    threshold,
    refer: malignancy >= threshold || tops(scores).some((chosen, c) => chosen && malignant[c]),
    members: members.map((probabilities, m) => ({ name: facts.members[m], label: classes[top(ballots[m])], probabilities })),
  };
}

// For one picture, from the graphs' own outputs, under the modality at that index.
export function decide(outputs, modality, facts) {
  const { name, weights, scales, biases, threshold } = facts.modalities[modality];
  const members = outputs.map((scores, m) => calibrated(scores, scales[m], biases[m]));
  return { ...vote(members, weights, threshold, facts), modality: name };
}

// For one lesion: the usable views' average, with the same weight for each modality.
// Where that would drop a view's referral, it is the most suspicious view's answer.
export function combine(results, facts) {
  const views = results.filter((result) => !result.reason);
  if (views.length < 2) return views[0] ?? results.at(-1);
  const weights = views.map(({ modality }) => 1 / views.filter((view) => view.modality === modality).length);
  const fitted = views.map(({ modality }) => shares(facts.modalities.find(({ name }) => name === modality).weights));
  const byMember = facts.members.map((_, m) => weights.map((weight, v) => weight * fitted[v][m]));
  const members = byMember.map((byView, m) => weighted(views.map((view) => view.members[m].probabilities), byView));
  const [threshold] = weighted(views.map((view) => [view.threshold]), weights);
  const { modality } = views.find((view) => view.modality !== "clinical") ?? views[0];
  const average = { ...vote(members, byMember.map(sum), threshold, facts), modality };
  const referred = views.filter((view) => view.refer);
  if (average.refer || !referred.length) return average;
  return referred[top(referred.map((view) => view.malignancy - view.threshold))];
}
