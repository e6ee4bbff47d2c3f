{}
---
{recreate: true, autoscaling: true, word: set}
---
{odd: false}
---
{}
