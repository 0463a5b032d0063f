"""The policy: one pure function from all the evidence on a case to its decision."""

from memory.recurrence import FEW_TWINS, TO_DISMISS_AGAIN, labels_to_dismiss
from triage.domain.evidence import Evidence, Standards
from triage.domain.outcome import Code, Decider, Lane, Outcome
from triage.domain.related import Related


def decide(evidence: Evidence, standards: Standards) -> Outcome:
    verdicts = standards.verdicts
    if evidence.labels:
        found = _by_labels(evidence, standards)
    else:
        found = (
            _by_rules(evidence, standards)
            or _by_precedent(evidence, standards)
            or _unless_unseen(_by_votes(evidence, standards), evidence, standards)
        )
        if evidence.always_ask and found.decided_by and found.verdict == verdicts[0]:
            why = "A rule says that only a person may dismiss such a case."
            found = _review(found.verdict, Code.ALWAYS_ASK, why)
        found = _keep_escalation(found, evidence, standards)
        found = _check_or_trust(found, evidence, standards)
    known = evidence.acknowledged and verdicts.index(evidence.acknowledged)
    return found._replace(
        escalated=found.attack and verdicts.index(found.verdict) > (known or 0),
        parked=found.lane is not None and found.lane == evidence.parked_in,
        ask=found.ask and evidence.can_revote and not evidence.labels,
    )


def _by_labels(evidence: Evidence, standards: Standards) -> Outcome:
    worst = max(evidence.labels, key=standards.verdicts.index)
    if len(evidence.labels) > 1:
        found = _review(worst, Code.LABELS_CONFLICT, "Analysts gave this case different labels.")
    else:
        found = Outcome(
            "settled", worst, Code.LABELLED, f"An analyst labelled it {worst}.", "analyst"
        )
    return found._replace(attack=worst != standards.verdicts[0])


def _by_rules(evidence: Evidence, standards: Standards) -> Outcome | None:
    order, later = standards.verdicts.index, evidence.overruling_label
    if not evidence.rules:
        return None
    rule = max(evidence.rules, key=order)
    if len(evidence.rules) > 1:
        return _review(rule, Code.RULES_CONFLICT, "The rules that match contradict each other.")
    if later and order(later) > order(rule):
        why = f"A rule says {rule}, but a twin has since been labelled {later}."
        return _review(later, Code.RULE_OVERRULED, why)
    return None


def _by_precedent(evidence: Evidence, standards: Standards) -> Outcome | None:
    dismissal, recalled = standards.verdicts[0], evidence.recalled
    known = recalled.verdict
    if known is None:
        return _contested(evidence, standards)
    # A case is never its own precedent, and never inherits its own dismissal.
    if evidence.revision_label == known or (evidence.revision_label and known == dismissal):
        return None
    # Votes that are in hand say more than a loose likeness does.
    if any(rule != known for rule in evidence.rules) or (
        recalled.loosely and evidence.votes.quorum
    ):
        return None
    found = _decided(
        known, "precedent", Code.REPEATS, f"It repeats what analysts have labelled {known}."
    )
    if known != dismissal:
        return found
    if evidence.new_to_precedents or not _outweighs(recalled.labels, evidence, standards):
        return None
    confirmed = evidence.votes.agreed == dismissal and not (evidence.refused or evidence.shortened)
    if recalled.warning_is_new and not (confirmed and evidence.saw_warning):
        return None
    if not evidence.newer_rule or not evidence.can_revote or (confirmed and evidence.saw_rules):
        return found
    # What was dismissed before the rule stays so, until the committee says otherwise.
    return None if evidence.came_after_rule or evidence.saw_rules else found._replace(ask=True)


def _outweighs(labels: int, evidence: Evidence, standards: Standards) -> bool:
    """Whether so many dismissals are in proportion to what is at stake."""
    overruling = _attack_majority(evidence, standards)
    if overruling and not evidence.recalled.by_twins:
        # A model has seen how it differs from the precedents, and no analyst has.
        return labels >= max(standards.labels_needed, TO_DISMISS_AGAIN)
    # Votes on a few labelled twins have been corrected, and say nothing of the next one.
    overruling &= evidence.place > FEW_TWINS or not evidence.came_later
    return labels >= _labels_needed(evidence, standards, overruling)


def _labels_needed(evidence: Evidence, standards: Standards, overruling: bool) -> int:
    near_attacks = bool(evidence.recalled.warning) and not evidence.recalled.reopened
    return max(standards.labels_needed, labels_to_dismiss(evidence.place, overruling, near_attacks))


def _attack_majority(evidence: Evidence, standards: Standards) -> bool:
    votes = evidence.votes
    return votes.quorum and 2 * votes.verdicts.count(standards.verdicts[0]) < len(votes.verdicts)


def _contested(evidence: Evidence, standards: Standards) -> Outcome | None:
    """Twins with both verdicts need an analyst, whatever the committee would say."""
    dismissal, twins, votes = standards.verdicts[0], evidence.recalled.twins, evidence.votes
    if len({*twins} - {None}) < 2:
        return None
    why = "Analysts have given its twins different labels."
    if _was_dismissed(evidence, standards):
        return _review(None, Code.CONTRARY_LABEL, why)._replace(ask=False)
    if votes.agreed == twins[0] != dismissal:
        return None
    attacks = [verdict for verdict in twins if verdict != dismissal and verdict in votes.verdicts]
    return _review(
        attacks[0] if attacks else votes.majority(standards.verdicts), Code.CONTRARY_LABEL, why
    )


def _was_dismissed(evidence: Evidence, standards: Standards) -> bool:
    """Whether its twins' labels dismissed it until the newest one, which alone may be a slip."""
    recalled = evidence.recalled
    asked_anew = evidence.saw_attack or (evidence.newer_rule and evidence.saw_rules)
    return (
        recalled.reopened
        and not evidence.new_to_precedents
        and not (asked_anew and _attack_majority(evidence, standards))
        and _outweighs(recalled.labels, evidence, standards)
    )


def _by_votes(evidence: Evidence, standards: Standards) -> Outcome:
    votes, dismissal = evidence.votes, standards.verdicts[0]
    rule = min(evidence.rules, default=None)
    if evidence.refused and not votes.quorum:
        return _refused(
            max({*votes.verdicts} - {dismissal}, key=standards.verdicts.index, default=None)
        )
    if not votes.quorum or (evidence.confirming and not takes_one_vote(evidence, standards)):
        return _waiting(evidence, standards)
    if agreed := votes.agreed:
        return _unanimous(evidence, agreed, rule, dismissal)
    return _split(evidence, rule, standards)


def takes_one_vote(evidence: Evidence, standards: Standards) -> bool:
    """A variant of dismissed cases needs one agreeing vote, if nothing speaks against it."""
    dismissal, recalled = standards.verdicts[0], evidence.recalled
    return (
        recalled.variant
        and recalled.labels >= standards.labels_needed
        and not (evidence.new_to_precedents or evidence.revision_label)
        and {*evidence.rules, *evidence.votes.verdicts} <= {dismissal}
    )


def _waiting(evidence: Evidence, standards: Standards) -> Outcome:
    votes, recalled = evidence.votes, evidence.recalled
    if votes.asked and not votes.quorum:
        why = f"Only {len(votes.verdicts)} of the {votes.asked} votes asked for are valid."
        return _pending(Code.NEEDS_VOTES, why)
    if takes_one_vote(evidence, standards):
        return _pending(
            Code.NEEDS_ONE_VOTE, "It differs from dismissed cases, and waits for a vote."
        )
    if recalled.verdict == standards.verdicts[0] and not evidence.revision_label:
        if evidence.new_to_precedents:
            return _pending(*_related(evidence.new_to_precedents))
        if recalled.warning_is_new:
            return _pending(*_NEARBY_ATTACK)
        if evidence.newer_rule:
            return _pending(*_NEW_RULE)
        if not evidence.rules:
            return _pending(Code.NEEDS_LABELS, "Its labels are too few to dismiss so many unasked.")
    return _pending(Code.NEEDS_VOTES, "It waits for the committee.")


def _unanimous(evidence: Evidence, agreed: str, rule: str | None, dismissal: str) -> Outcome:
    said = f"Every valid vote ({len(evidence.votes.verdicts)}) says {agreed}"
    if rule not in (None, agreed):
        return _review(rule, Code.RULE_OBJECTS, f"{said}, but a rule says {rule}.")
    # A rule on the committee's side outranks older labels.
    if rule is None and (other := _objection(evidence, agreed, dismissal)):
        why = f"{said}, but labelled cases like it say {other}."
        return _review(other, Code.MEMORY_OBJECTS, why)
    if evidence.novel and agreed == dismissal and not evidence.recalled.is_known:
        why = f"{said}, but nothing like it has been seen before."
        return _review(agreed, Code.NOVEL, why, "novel")
    if evidence.confirming:
        why = f"A model saw how it differs from cases labelled {agreed}, and agrees with them."
        return _decided(agreed, "memory", Code.CONFIRMED, why)
    return _decided(agreed, "committee", Code.UNANIMOUS, f"{said}.")


def _split(evidence: Evidence, rule: str | None, standards: Standards) -> Outcome:
    split, dismissal = f"The votes split {evidence.votes}", standards.verdicts[0]
    if rule:
        return _decided(
            rule, "rule", Code.BY_RULE, f"{split}, and a rule that matches says {rule}."
        )

    def stands(verdict: str) -> bool:
        if verdict == dismissal and not _memory_may_dismiss(evidence, standards):
            return False
        return not _objection(evidence, verdict, dismissal)

    second, opinion = evidence.second_votes.agreed, evidence.opinion
    if second and second == evidence.precedents and stands(second):
        why = f"{split}, then all said {second} beside the precedents."
        return _decided(second, "memory", Code.SECOND_ROUND, why)
    # The opinion knows nothing of related alerts, and must not dismiss what no vote does.
    blind = opinion == dismissal and (
        evidence.new_to_precedents or dismissal not in evidence.votes.verdicts
    )
    if opinion and evidence.opinion_reliable and not blind and stands(opinion):
        why = f"{split}, and labelled cases like it say {opinion}."
        return _decided(opinion, "memory", Code.OPINION, why)
    guess = (
        _nearest_label(evidence, dismissal)
        or opinion
        or evidence.votes.majority(standards.verdicts)
    )
    unbacked = f", then all said {second}, which the precedents do not bear out" if second else ""
    return _review(guess, Code.SPLIT, f"{split}{unbacked}.")


def _memory_may_dismiss(evidence: Evidence, standards: Standards) -> bool:
    """Much at stake takes labels of the case's own kind, and of its twins if it has any."""
    overruling, recalled = _attack_majority(evidence, standards), evidence.recalled
    if not overruling and evidence.place <= FEW_TWINS:
        return True
    labels = recalled.labels if recalled.twins or recalled.verdict else recalled.kind_labels
    return labels >= _labels_needed(evidence, standards, overruling)


def _nearest_label(evidence: Evidence, dismissal: str) -> str | None:
    """The newest label on another revision, which only ever warns, or else on a twin."""
    if evidence.revision_label:
        return None if evidence.revision_label == dismissal else evidence.revision_label
    return next(iter(evidence.recalled.twins), None)


def _objection(evidence: Evidence, verdict: str, dismissal: str) -> str | None:
    """The other verdict that memory holds with confidence, if any."""
    held = _nearest_label(evidence, dismissal)
    held = held or (evidence.opinion if evidence.opinion_objects else None)
    return held if held != verdict else None


def _unless_unseen(found: Outcome, evidence: Evidence, standards: Standards) -> Outcome:
    """What nobody has seen is not dismissed."""
    dismissal, recalled = standards.verdicts[0], evidence.recalled
    if evidence.unfinished or evidence.rules_changed or evidence.committee_changed:
        found = found._replace(ask=True)
    if found.verdict != dismissal or not found.decided_by:
        return found
    if evidence.refused:
        return _refused(dismissal)
    if evidence.shortened:
        return _review(
            dismissal, Code.SHORTENED, "It is too long for a member, which saw only part."
        )
    if recalled.unseen_change or (evidence.withheld and not recalled.labels):
        why = "Nobody has seen a field that is kept from prompts, as it may be an earlier verdict."
        return _review(dismissal, Code.SET_ASIDE, why)
    if evidence.new_to_votes:
        code, why = _related(evidence.new_to_votes)
    elif _unheeded_warning(evidence):
        code, why = _NEARBY_ATTACK
    elif evidence.rules_changed and evidence.can_revote:
        code, why = _NEW_RULE
    else:
        return found
    return _pending(code, why) if evidence.can_revote else _review(dismissal, code, why)


def _unheeded_warning(evidence: Evidence) -> bool:
    """Any nearby attack is worth a call. Only the nearest of all cases is worth a label."""
    recalled = evidence.recalled
    worth_it = evidence.can_revote or recalled.warning_is_nearest
    return bool(recalled.warning and worth_it and not evidence.saw_warning and not evidence.rules)


def _keep_escalation(found: Outcome, evidence: Evidence, standards: Standards) -> Outcome:
    """Only its twins' labels or a rule that a person has weighed take an escalation back."""
    order, recalled = standards.verdicts.index, evidence.recalled
    dismissal, earlier = standards.verdicts[0], evidence.escalated_as
    if found.decided_by and found.verdict != dismissal:
        return found._replace(attack=True)
    by_twins = found.decided_by == "precedent" and recalled.by_twins
    by_rule = found.decided_by and evidence.rules and (evidence.overriding or evidence.acknowledged)
    if by_twins or by_rule or _was_dismissed(evidence, standards):
        return found
    # Precedents that dismiss it have come before any vote could count.
    voted = None if found.decided_by else evidence.votes.agreed
    if (attack := max(filter(None, (earlier, voted, dismissal)), key=order)) == dismissal:
        if (
            found.verdict == dismissal
            and not found.decided_by
            and dismissal not in evidence.votes.verdicts
        ):
            return found._replace(verdict=evidence.votes.majority(standards.verdicts))
        return found
    if found.lane != "disagreement":
        why = f"It was escalated as {attack}, and stays so until a person has judged it."
        found = _review(attack, Code.STILL_ESCALATED, why)
    return found._replace(verdict=max(found.verdict or attack, attack, key=order), attack=True)


def _check_or_trust(found: Outcome, evidence: Evidence, standards: Standards) -> Outcome:
    source = found.decided_by
    if not source or not (source == "precedent" or evidence.same_committee):
        return found
    if evidence.drawn and standards.spot_checks:
        why = "It was drawn at random, to check the machine's decisions."
        return found._replace(status="review", lane="spot-check", code=Code.SPOT_CHECK, reason=why)
    if (source, found.verdict) not in standards.trusted:
        return found
    if not found.attack and evidence.novel is None and not evidence.recalled.is_known:
        return found
    if (source, found.verdict) in evidence.drifted:
        return found._replace(code=Code.DRIFT, reason=f"{found.reason} But drift has been seen.")
    return found._replace(status="settled")


_NEARBY_ATTACK = (
    Code.NEARBY_ATTACK,
    "A case like it is labelled as an attack, which no vote has seen.",
)
_NEW_RULE = Code.NEW_RULE, "A new rule may bear on it, which no vote has seen."


def _related(alert: Related) -> tuple[Code, str]:
    named = f"on the same {alert.entity}: {alert.title or 'untitled'}."
    if alert.when == "after":
        return Code.LATER_ALERT, f"Its dismissal was reopened by a later alert {named}"
    return Code.EARLIER_ALERT, f"It is not dismissed, for an earlier alert {named}"


def _refused(guess: str | None) -> Outcome:
    return _review(
        guess, Code.REFUSED, "A member refused to judge it, or its provider filtered it."
    )


def _pending(code: Code, reason: str) -> Outcome:
    return Outcome("pending", None, code, reason, ask=True)


def _decided(verdict: str, source: Decider, code: Code, reason: str) -> Outcome:
    return Outcome("provisional", verdict, code, reason, source)


def _review(guess: str | None, code: Code, reason: str, lane: Lane = "disagreement") -> Outcome:
    return Outcome("review", guess, code, reason, lane=lane, ask=True)
