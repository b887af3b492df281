"""IWCDAN, which is CDAN with IWDAN's class weights."""

from mudabench.interface.registry import register
from mudabench.methods.cdan import CDAN
from mudabench.methods.iwdan import IWDAN, ClassWeighted


@register("iwcdan")
class IWCDAN(ClassWeighted, CDAN):
    """CDAN with the source's classes weighted to match the target's estimated class shares."""

    title = "IWCDAN"
    citation = IWDAN.citation
    Config = IWDAN.Config  # type: ignore[assignment]  # it leaves out `entropy`, which only CDAN's own loss reads
