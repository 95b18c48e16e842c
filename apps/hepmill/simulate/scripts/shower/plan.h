// The card plan.txt, which simulate/cards.py writes: the number of showers per event, the
// thinning trees, and the particles and leaves that Delphes requires.
#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "Pythia8/Pythia.h"

struct TreeNode {
  int featureIndex;  // negative for a leaf
  int leftChild, rightChild;
  float value;  // the split's threshold, or the leaf's score
};

struct Plan {
  double showersPerEvent;  // for an event of average weight
  int maxShowerCount;
  double minKeepProbability, scoreOffset;
  bool needsFullRecord;
  double partonPtMin, partonEtaMax;
  double radiusMm, halfLengthMm;  // Delphes drops particles that are produced outside
  std::set<std::string> storedLeaves;  // empty for all leaves
  std::vector<std::vector<TreeNode>> trees;

  explicit Plan(const char *path) {
    std::ifstream stream(path);
    size_t leafCount, treeCount, nodeCount;
    stream >> showersPerEvent >> maxShowerCount >> minKeepProbability >> scoreOffset;
    stream >> needsFullRecord >> partonPtMin >> partonEtaMax >> radiusMm >> halfLengthMm >> leafCount;
    for (std::string leaf; leafCount-- && stream >> leaf;) storedLeaves.insert(leaf);
    stream >> treeCount;
    trees.resize(treeCount);
    for (auto &tree : trees) {
      stream >> nodeCount;
      tree.resize(nodeCount);
      for (TreeNode &node : tree)
        stream >> node.featureIndex >> node.value >> node.leftChild >> node.rightChild;
    }
    if (!stream) throw std::runtime_error(std::string("cannot read the shower plan ") + path);
  }

  // Return the probability with which a shower with the early-shower `features` is completed.
  double computeKeepProbability(const std::vector<float> &features) const {
    double score = scoreOffset;
    for (const auto &tree : trees) {
      const TreeNode *node = &tree[0];
      while (node->featureIndex >= 0) {
        const bool isBelow = features.at(node->featureIndex) < node->value;
        node = &tree[isBelow ? node->leftChild : node->rightChild];
      }
      score += node->value;
    }
    return std::clamp(std::exp(score), minKeepProbability, 1.0);
  }

  // Return whether `particle` belongs in Delphes's stableParticles. Detector cards list few
  // invisible PDG ids, and would treat any other neutral particle as a hadron.
  bool isStable(const Pythia8::Particle &particle) const {
    if (!particle.isFinal()) return crossesDetector(particle);
    const int pdgId = particle.idAbs();
    const bool isListed = pdgId == 12 || pdgId == 14 || pdgId == 16 || pdgId == 1000022;
    const bool isNeutralBsm = pdgId > 22 && particle.isNeutral() && !particle.isHadron();
    return isListed || (particle.isVisible() && !isNeutralBsm);
  }

  // A charged BSM particle that decays outside the tracker leaves a track, not missing energy.
  bool crossesDetector(const Pythia8::Particle &particle) const {
    if (particle.tau() <= 0 || particle.idAbs() <= 16 || particle.isHadron() || particle.isNeutral() ||
        particle.colType() != 0)
      return false;
    const bool decaysOutside = std::hypot(particle.xDec(), particle.yDec()) > radiusMm ||
                               std::abs(particle.zDec()) > halfLengthMm;
    return decaysOutside && particle.iBotCopyId() == particle.index();
  }

  // Return whether `particle` belongs in Delphes's partons, which give a jet its flavour.
  bool isParton(const Pythia8::Particle &particle) const {
    const int pdgId = particle.idAbs();
    return !particle.isFinal() && (pdgId <= 5 || pdgId == 21 || pdgId == 15) &&
           particle.pT() >= partonPtMin && std::abs(particle.eta()) <= partonEtaMax;
  }
};

// The parton-level event and the weights of one completed shower.
struct ShowerRecord {
  long eventIndex;
  double weight;
  float keepProbability, partonWeight;
};
