stages:
  - points: {side: 30}
  - zone: {corners: [0, 0, 100, 100]}
  - filter: {score_threshold: 0.5}
